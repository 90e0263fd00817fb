package fit

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// snapshot is the room that some nodes had for a request's minimum at one moment. The other nodes count as full.
type snapshot struct {
	capacity *Capacity
	request  *Request
	// rule and levels are the request's at that moment.
	rule   model.Topology
	levels []level
	// labels are those whose values decide which nodes the request's members may use together.
	labels []string
	nodes  map[int32]nodeRoom
	// last is the room that was added last. Most nodes are like their neighbours, and share its lists.
	last nodeRoom
	// buffer is what roomNow returns.
	buffer []int
}

func newSnapshot(c *Capacity, r *Request) snapshot {
	labels := append(slices.Clone(r.groupLabels), r.rule.Required)
	for _, shape := range r.shapes {
		if shape.constraints == nil {
			continue
		}
		for _, rule := range shape.constraints.avoids {
			labels = append(labels, rule.TopologyKey)
		}
	}
	slices.Sort(labels)
	return snapshot{
		capacity: c, request: r, rule: r.rule, levels: r.layout.levels,
		labels: slices.Compact(labels), nodes: map[int32]nodeRoom{}, buffer: make([]int, len(r.shapes)),
	}
}

func (s *snapshot) add(node int32) {
	room := s.roomNow(node)
	if room.node == nil {
		return
	}
	if !slices.Equal(room.free, s.last.free) || !slices.Equal(room.members, s.last.members) {
		s.last = nodeRoom{free: slices.Clone(room.free), members: slices.Clone(room.members)}
	}
	room.free, room.members = s.last.free, s.last.members
	s.nodes[node] = room
}

// roomNow is valid until the next call, or until the capacity changes.
func (s *snapshot) roomNow(node int32) nodeRoom {
	r := s.request
	if !r.layout.contains(node) {
		return nodeRoom{}
	}
	most := 0
	for part, shape := range r.shapes {
		s.buffer[part] = min(r.min[part], s.capacity.roomOn(shape, node))
		most = max(most, s.buffer[part])
	}
	if most == 0 {
		return nodeRoom{}
	}
	n := r.pool.nodes[node]
	return nodeRoom{node: n, labels: n.spec.Labels, free: s.capacity.freeOn(node), members: s.buffer}
}

// isComparable reports whether the request still keeps to the same rule. Groups depend on the order of the levels too.
func (s *snapshot) isComparable() bool {
	r := s.request
	sameLabel := func(a, b level) bool { return a.label == b.label }
	return s.rule == r.rule && (r.groupLabels == nil || slices.EqualFunc(s.levels, r.layout.levels, sameLabel))
}

// hasGained reports whether a node may take some members now that it could not take then.
func (s *snapshot) hasGained(node int32) bool { return s.exceeds(s.roomNow(node), s.nodes[node]) }

// hasLost reports whether a node could take some members then that it may not take now.
func (s *snapshot) hasLost(node int32) bool { return s.exceeds(s.nodes[node], s.roomNow(node)) }

func (s *snapshot) exceeds(a, b nodeRoom) bool {
	if a.node == nil {
		return false
	}
	if a.node != b.node || slices.ContainsFunc(s.labels, func(label string) bool { return !a.sharesValue(b, label) }) {
		return true
	}
	for part, members := range a.members {
		if members > b.members[part] {
			return true
		}
	}
	for resource, free := range b.free {
		if s.request.mayTakeMoreThan(a, resource, free) {
			return true
		}
	}
	return false
}

// spreadSnapshot is what a spread constraint counted on each node at one moment.
// Any difference may help, since more Pods in one domain can make way in the others.
type spreadSnapshot struct {
	spread
	byNode []podsInDomain
}

// podsInDomain is the zero value for a node that is not eligible.
type podsInDomain struct {
	eligible     bool
	domain, pods int32
}

func (c *Capacity) snapshotSpreads(r *Request) (all []spreadSnapshot) {
	for _, shape := range r.shapes {
		if !shape.hasSpread() {
			continue
		}
		for _, s := range shape.constraints.spreads {
			if !slices.ContainsFunc(all, func(other spreadSnapshot) bool { return other.spread == s }) {
				all = append(all, c.snapshotSpread(s))
			}
		}
	}
	return all
}

func (c *Capacity) snapshotSpread(s spread) spreadSnapshot {
	byNode := make([]podsInDomain, len(c.pool.nodes))
	for node := range byNode {
		byNode[node] = s.podsOn(c, int32(node))
	}
	return spreadSnapshot{s, byNode}
}

func (s spread) podsOn(c *Capacity, node int32) podsInDomain {
	if !s.eligible.allows(node) {
		return podsInDomain{}
	}
	return podsInDomain{eligible: true, domain: s.domains.of[node], pods: int32(c.pods.around(s.rule, node))}
}

func (s spreadSnapshot) differsOn(c *Capacity, node int32) bool {
	var then podsInDomain
	if int(node) < len(s.byNode) {
		then = s.byNode[node]
	}
	return s.podsOn(c, node) != then
}
