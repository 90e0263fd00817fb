package fit

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// NodeSets are the nodes that a request could use if the pool were empty. It contends there for the
// standard resources, and for the extended resources that it asks for.
type NodeSets struct {
	// All has the nodes of any of its members.
	All *NodeSet
	// Scarcest has those of the part that needs the most of its nodes: a gang's GPU workers, say, and not its launcher.
	Scarcest *NodeSet
}

// Common is what two requests contend for: the nodes that their scarcest parts can both use, or else that any can.
// It is nil if they share no node.
func (s NodeSets) Common(other NodeSets) *NodeSet {
	if common := s.Scarcest.Intersection(other.Scarcest); common != nil {
		return common
	}
	return s.All.Intersection(other.All)
}

// usableNodes is the part of a request that follows which nodes it could use.
type usableNodes struct {
	// sets is zero until it is first needed, and seen is the pool's node revision that it is for.
	sets NodeSets
	seen int
	// withRoom has, by part, the nodes that have room for a member when they are empty.
	withRoom []bitmap
	// searched is their union.
	searched *NodeSet
}

// NodeSets returns the nodes that the request could use.
func (r *Request) NodeSets() NodeSets {
	u := &r.usable
	if u.withRoom == nil || u.seen != r.pool.NodeRevision() || u.sets.All.forgotten || u.sets.Scarcest.forgotten || u.searched.forgotten {
		r.refreshNodeSets()
	}
	return u.sets
}

// SearchedNodes are those whose room can bear on where the request goes. They include the ones in domains that are too small.
func (r *Request) SearchedNodes() *NodeSet {
	r.NodeSets()
	return r.usable.searched
}

func (r *Request) refreshNodeSets() {
	u, s := &r.usable, r.pool.empty.Search(r)
	changed, complete := r.pool.changes.since(u.seen)
	if u.withRoom == nil || !complete {
		u.withRoom = s.nodesWithRoom()
		changed = nil
	}
	for part, shape := range r.shapes {
		for _, node := range changed {
			u.withRoom[part].set(node, s.layout.contains(node) && s.capacity.roomOn(shape, node) > 0)
		}
	}
	u.seen = r.pool.NodeRevision()

	all, contended := union(u.withRoom), r.contendedResources()
	u.searched = r.pool.nodeSet(all, contended)
	all = s.withoutSmallDomains(all)
	u.sets.All = r.pool.nodeSet(all, contended)
	u.sets.Scarcest = u.sets.All
	if r.IsMixed() {
		u.sets.Scarcest = r.pool.nodeSet(all.and(u.withRoom[s.scarcestPart(r.min, Domain{})]), contended)
	}
}

func (r *Request) contendedResources() []bool {
	resources := &r.pool.resources
	contended := slices.Clone(resources.shared)
	for i, name := range resources.names {
		asksForIt := slices.ContainsFunc(r.shapes, func(s *Shape) bool { return s.amounts[i] > 0 })
		if model.IsExtended(name) && !asksForIt {
			contended[i] = false
		}
	}
	return contended
}

// nodesWithRoom is by part.
func (s *Search) nodesWithRoom() []bitmap {
	byPart := make([]bitmap, len(s.indexes))
	for part, index := range s.indexes {
		nodes := make(bitmap, len(s.capacity.pool.nodes)/wordSize+1)
		for node, room := range index.sync().byNode {
			if room > 0 {
				nodes[node/wordSize] |= 1 << (node % wordSize)
			}
		}
		byPart[part] = nodes
	}
	return byPart
}

// withoutSmallDomains leaves out the domains of the required label that lack room for the gang, or for one of its segments.
// It reuses the memory of its argument.
func (s *Search) withoutSmallDomains(nodes bitmap) bitmap {
	level, needed := s.layout.gangLevel, s.request.min
	if s.segmentSize > 0 && !s.request.IsMixed() {
		level, needed = s.layout.segmentLevel, Counts{s.segmentSize}
	}
	if level == 0 {
		return nodes
	}
	for d := range s.Domains(level) {
		hasSomeRoom := func(index *roomIndex) bool { return index.in(d) > 0 }
		if s.hasRoomForEach(needed, d) || !slices.ContainsFunc(s.indexes, hasSomeRoom) {
			continue
		}
		for _, node := range s.layout.nodesIn(d) {
			nodes.set(node, false)
		}
	}
	return nodes
}

// MostTakenOn is no less than what a request's members could ever take of one resource on a node.
func (r *Request) MostTakenOn(n *Node, resource int) (amount int64) {
	r.refresh()
	for part, shape := range r.shapes {
		if shape.amounts[resource] > 0 {
			amount += int64(min(r.max[part], r.pool.empty.roomOn(shape, n.index))) * shape.amounts[resource]
		}
	}
	return amount
}

// Usable is the nodes that a request could use in some capacity.
type Usable struct{ nodes bitmap }

// Usable finds the nodes with room for one of a request's members, in a domain that is large enough. It visits every node.
func (c *Capacity) Usable(r *Request) Usable {
	s := c.Search(r)
	return Usable{s.withoutSmallDomains(union(s.nodesWithRoom()))}
}

// WithRoomFor keeps those of some nodes that have room for one of a request's members in this capacity.
func (c *Capacity) WithRoomFor(r *Request, usable Usable) Usable {
	return Usable{usable.nodes.and(union(c.Search(r).nodesWithRoom()))}
}

// UsableRoom adds up the free room on those nodes of a set that are usable. It subtracts what any node of the set is overbooked by.
func (c *Capacity) UsableRoom(set *NodeSet, usable Usable) []float64 {
	room := make([]float64, len(c.sum))
	for node := range set.nodes.differences(nil) {
		for r, free := range c.freeOn(node) {
			if free < 0 || usable.nodes.has(node) {
				room[r] += float64(free)
			}
		}
	}
	return room
}
