package fit

import (
	"cmp"
	"slices"
)

// waste is how far a placement falls short of sparing the scarce resources. See [stranding].
type waste struct {
	// offPlain counts the members on nodes with a scarce resource that they do not need, and onGPUs those for which that is a GPU.
	offPlain, onGPUs int
	// stranded weighs what those members strand.
	stranded weight
}

// compare looks at the other resources only where the GPUs fare the same.
func (w waste) compare(other waste) int {
	return cmp.Or(
		cmp.Compare(w.onGPUs, other.onGPUs),
		cmp.Compare(w.stranded.gpus, other.stranded.gpus),
		cmp.Compare(w.offPlain, other.offPlain),
		cmp.Compare(w.stranded.others, other.stranded.others),
	)
}

// add counts members that are about to be booked on a node. stranding is that of their shape.
func (w *waste) add(c *Capacity, stranding *stranding, node int32, members int) {
	if stranding == nil || stranding.isPlain(node) {
		return
	}
	w.offPlain += members
	if stranding.hasGPUs(node) {
		w.onGPUs += members
	}
	w.stranded = w.stranded.plus(stranding.strandedBy(c, node, members))
}

// spareScarceResources moves the members that have been assigned, if another placement has less waste. start is from before they were.
//
// A search that spares from the outset could miss a way to fit, or start fewer extras, since mixed members and
// spread constraints are placed greedily. So the first search says whether and how many, and this one only where.
func (s *Search) spareScarceResources(start savepoint) {
	if s.capacity.isEmptyPool() {
		return
	}
	for _, shape := range s.request.shapes {
		shape.refreshStranding()
	}
	if !slices.ContainsFunc(s.request.shapes, func(shape *Shape) bool { return shape.stranding != nil }) {
		return
	}
	counts, widest := s.assignedCounts(), s.widestLevelUsed()
	best := trial{assignments: s.assignments}
	s.capacity.rollBack(start)
	s.assignments = nil
	best.waste = s.wasteOf(best.assignments)
	if best.waste.offPlain > 0 && !slices.Equal(counts, s.request.min) {
		// It loses a tie, so that the needed members get the best room, and the extras, which can be preempted, the worst.
		best.waste.stranded.others++
	}

	required := s.segmentSize
	for _, size := range slices.Compact([]int{s.request.rule.Segment, required}) { // preferred segments give way
		if best.waste == (waste{}) {
			break
		}
		s.findRooms()
		s.segmentSize = size
		t, placed := s.tryPlacing(func() bool { return s.placeInTightest(counts, Domain{}, widest, s.placeIn) })
		if placed && t.waste.compare(best.waste) < 0 {
			best = t
		}
	}
	s.segmentSize, s.rooms = required, nil
	s.assignAll(best.assignments)
}

func (s *Search) assignedCounts() Counts {
	counts := make(Counts, len(s.indexes))
	for _, a := range s.assignments {
		counts[a.part] += a.count
	}
	return counts
}

// widestLevelUsed keeps a gang in one cluster if it has found room in one. Its members may be unable to reach another.
func (s *Search) widestLevelUsed() int {
	clusterOf := s.layout.levels[s.layout.clusterLevel].of
	if slices.ContainsFunc(s.assignments, func(a assignment) bool { return clusterOf[a.node] != clusterOf[s.assignments[0].node] }) {
		return s.layout.gangLevel
	}
	return s.layout.clusterLevel
}

// findRooms makes the search spare scarce resources from now on.
func (s *Search) findRooms() {
	s.rooms = make([]rooms, len(s.indexes))
	for part, all := range s.indexes {
		s.rooms[part] = s.capacity.roomsOf(all)
	}
}

func (s *Search) isSparing() bool { return s.rooms != nil }

// trial is a placement that is not booked.
type trial struct {
	assignments []assignment
	waste       waste
}

func (s *Search) tryPlacing(place func() bool) (t trial, placed bool) {
	before := len(s.assignments)
	s.try(func() {
		placed = place()
		t.assignments = slices.Clone(s.assignments[before:])
	})
	t.waste = s.wasteOf(t.assignments)
	return t, placed
}

func (s *Search) assignAll(assignments []assignment) {
	s.assignments = slices.Grow(s.assignments, len(assignments))
	for _, a := range assignments {
		s.assign(a.part, a.node, a.count)
	}
}

// wasteOf is for assignments that are not booked.
func (s *Search) wasteOf(assignments []assignment) (w waste) {
	if s.request.IsMixed() {
		assignments = slices.Clone(assignments)
		slices.SortStableFunc(assignments, func(a, b assignment) int { return s.usersFirst(a.part, b.part) })
	}
	s.try(func() {
		for _, a := range assignments {
			w.add(s.capacity, s.request.shapes[a.part].stranding, a.node, a.count)
			s.assign(a.part, a.node, a.count)
		}
	})
	return w
}

// usersFirst orders the parts that use scarce resources before those that spare them. A launcher cannot strand what its workers take.
func (s *Search) usersFirst(a, b int) int {
	spares := func(part int) int {
		switch stranding := s.request.shapes[part].stranding; {
		case stranding == nil:
			return 0
		case stranding.sparesGPUs(): // after any part that spares only other resources
			return len(s.capacity.pool.resources.names) + len(stranding.scarce)
		default:
			return len(stranding.scarce)
		}
	}
	return spares(a) - spares(b)
}

// wasteOn is the waste of one more member of a part, on a node that has room for it.
func (s *Search) wasteOn(part int, node int32) (w waste) {
	if s.isSparing() {
		w.add(s.capacity, s.request.shapes[part].stranding, node, 1)
	}
	return w
}
