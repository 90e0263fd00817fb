package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// section is the part of the line that waits for one set of nodes. Each has a head of its own.
type section struct {
	nodes fit.NodeSets
	// neighbours are the other sections that share a node with this one, in no order.
	neighbours []*section
	// lanes is in no order.
	lanes []*lane

	// releasedAt is the sections' clock when room was last freed on the nodes.
	// changedAt is the same for any change to who holds the nodes, or who waits here.
	releasedAt, changedAt int
	turn
}

// lane is one queue's part of a section.
type lane struct {
	queue   *share.Queue
	section *section
	// sets is in no order.
	sets []*equivalenceSet
	cost memo[costKey, float64]
	laneCursor
}

// sections divides the feasible part of the line. An empty section or lane lasts until the end of the round.
type sections struct {
	// all is in no order.
	all     []*section
	byNodes map[fit.NodeSets]*section
	// lanesOf has each queue's lanes, in no order.
	lanesOf map[*share.Queue][]*lane
	// lastChange is the latest changedAt of any section.
	clock, lastChange int
}

func newSections() sections {
	return sections{byNodes: map[fit.NodeSets]*section{}, lanesOf: map[*share.Queue][]*lane{}}
}

func (s *sections) tick() int {
	s.clock++
	return s.clock
}

// joinLane puts a feasible set in the section for its nodes.
func (s *sections) joinLane(set *equivalenceSet) {
	nodes := set.request.NodeSets()
	if set.lane != nil && set.section().nodes == nodes {
		return
	}
	s.leaveLane(set)
	l := s.laneIn(s.sectionFor(nodes), set.queue)
	set.lane = l
	set.indexInLane = len(l.sets)
	l.sets = append(l.sets, set)
	s.laneChanged(l)
}

func (s *sections) leaveLane(set *equivalenceSet) {
	l := set.lane
	if l == nil {
		return
	}
	last := l.sets[len(l.sets)-1]
	last.indexInLane = set.indexInLane
	l.sets[set.indexInLane] = last
	l.sets = slices.Delete(l.sets, len(l.sets)-1, len(l.sets))
	set.lane = nil
	s.laneChanged(l)
}

func (s *sections) laneChanged(l *lane) {
	l.restart()
	s.lastChange = s.tick()
	l.section.changedAt = s.lastChange
}

func (s *sections) sectionFor(nodes fit.NodeSets) *section {
	if found := s.byNodes[nodes]; found != nil {
		return found
	}
	added := &section{nodes: nodes, releasedAt: s.tick()}
	for _, other := range s.all {
		if other.nodes.All.Overlaps(nodes.All) {
			added.neighbours = append(added.neighbours, other)
			other.neighbours = append(other.neighbours, added)
		}
	}
	s.all = append(s.all, added)
	s.byNodes[nodes] = added
	return added
}

func (s *sections) laneIn(section *section, queue *share.Queue) *lane {
	if i := slices.IndexFunc(section.lanes, func(l *lane) bool { return l.queue == queue }); i >= 0 {
		return section.lanes[i]
	}
	added := &lane{queue: queue, section: section}
	section.lanes = append(section.lanes, added)
	s.lanesOf[queue] = append(s.lanesOf[queue], added)
	return added
}

func (l *lane) isEmpty() bool { return len(l.sets) == 0 }

func (s *section) isEmpty() bool { return len(s.lanes) == 0 }

// dropEmpty forgets the lanes and the sections in which nobody waits.
func (s *sections) dropEmpty() {
	var emptied []*section
	for _, section := range s.all {
		for _, l := range section.lanes {
			if l.isEmpty() {
				s.lanesOf[l.queue] = slices.DeleteFunc(s.lanesOf[l.queue], (*lane).isEmpty)
			}
		}
		section.lanes = slices.DeleteFunc(section.lanes, (*lane).isEmpty)
		if section.isEmpty() {
			emptied = append(emptied, section)
		}
	}
	for _, gone := range emptied {
		delete(s.byNodes, gone.nodes)
		for _, neighbour := range gone.neighbours {
			if !neighbour.isEmpty() {
				neighbour.neighbours = slices.DeleteFunc(neighbour.neighbours, (*section).isEmpty)
			}
		}
	}
	s.all = slices.DeleteFunc(s.all, (*section).isEmpty)
}

// noteChange follows a change on the nodes that match. released says that it may have made room.
func (s *sections) noteChange(matches func(*fit.NodeSet) bool, released bool) {
	now := s.tick()
	for _, section := range s.all {
		if !matches(section.nodes.All) {
			continue
		}
		section.changedAt, s.lastChange = now, now
		if released {
			section.releasedAt = now
		}
	}
}

// withNeighbours lists the section, and then its neighbours.
func (s *section) withNeighbours() []*section { return append([]*section{s}, s.neighbours...) }

// lastChangeNearby is the latest changedAt of the section and its neighbours.
func (s *section) lastChangeNearby() int {
	last := s.changedAt
	for _, neighbour := range s.neighbours {
		last = max(last, neighbour.changedAt)
	}
	return last
}

// wanted adds up the minimums of the lane's entries.
func (l *lane) wanted() []float64 {
	sum := make([]float64, len(l.queue.Held()))
	for _, set := range l.sets {
		for r, amount := range set.request.MinAmounts() {
			sum[r] += amount * float64(len(set.inOrder.entries))
		}
	}
	return sum
}

// hasEntriesFor reports whether anyone waits for just these nodes.
func (s *sections) hasEntriesFor(nodes fit.NodeSets) bool {
	section := s.byNodes[nodes]
	return section != nil && slices.ContainsFunc(section.lanes, func(l *lane) bool { return !l.isEmpty() })
}

// linkedTo lists the sections that share a node with a set, then those that share one with them, and so on.
func (s *sections) linkedTo(nodes *fit.NodeSet) []*section {
	linked := slices.DeleteFunc(slices.Clone(s.all), func(section *section) bool { return !section.nodes.All.Overlaps(nodes) })
	seen := sets.New(linked...)
	for i := 0; i < len(linked); i++ {
		for _, neighbour := range linked[i].neighbours {
			if !seen.Has(neighbour) {
				seen.Insert(neighbour)
				linked = append(linked, neighbour)
			}
		}
	}
	return linked
}

func (s *section) length() (length int) {
	for _, l := range s.lanes {
		for _, set := range l.sets {
			length += len(set.inOrder.entries)
		}
	}
	return length
}
