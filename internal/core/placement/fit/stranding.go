package fit

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// weightOfWholeNode is what stranding all of a resource weighs, on the node that has the most of it. So 2 FPGAs weigh
// as much as 1,000 shares of a NIC. The usual amounts divide it, which keeps equal losses equal.
const weightOfWholeNode = 720_720_000

// weight measures what is stranded. GPUs are kept apart, since no number of NICs is worth one.
type weight struct{ gpus, others int64 }

func (w weight) compare(other weight) int {
	return cmp.Or(cmp.Compare(w.gpus, other.gpus), cmp.Compare(w.others, other.others))
}

func (w weight) plus(other weight) weight {
	return weight{w.gpus + other.gpus, w.others + other.others}
}

func (w weight) times(n int) weight { return weight{w.gpus * int64(n), w.others * int64(n)} }

// scarceResource is a resource that a shape should leave usable for others.
type scarceResource struct {
	number int
	isGPU  bool
	// weight is that of one unit.
	weight float64
}

// stranding works out what one shape's members do to the scarce resources of a node. The comments call those GPUs.
//
// To be of use, a GPU needs its proportion of its node's CPU and memory. An idle one for which too little is left is stranded.
// A plain node is one that has no scarce resource.
type stranding struct {
	shape  *Shape
	scarce []scarceResource
	// cpuAndMemory has the numbers of those resources.
	cpuAndMemory []int
}

// refreshStranding replaces the shape's stranding only if it must, since that is part of the key of indexes.
func (s *Shape) refreshStranding() {
	h := &s.pool.hardware
	if h.seen != s.pool.NodeRevision() {
		h.refresh(s.pool)
	}
	if s.hardwareSeen == h.revision {
		return
	}
	s.hardwareSeen = h.revision
	switch scarce := h.scarceFor(s); {
	case scarce == nil:
		s.stranding = nil
	case s.stranding == nil || !slices.Equal(scarce, s.stranding.scarce):
		s.stranding = &stranding{shape: s, scarce: scarce, cpuAndMemory: s.pool.resources.matching(isCPUOrMemory)}
	}
}

func (s *stranding) isPlain(node int32) bool {
	allocatable := s.shape.pool.empty.freeOn(node)
	return !slices.ContainsFunc(s.scarce, func(r scarceResource) bool { return allocatable[r.number] > 0 })
}

// hasGPUs reports whether a node has GPUs that the shape should spare.
func (s *stranding) hasGPUs(node int32) bool {
	allocatable := s.shape.pool.empty.freeOn(node)
	return slices.ContainsFunc(s.scarce, func(r scarceResource) bool { return r.isGPU && allocatable[r.number] > 0 })
}

func (s *stranding) sparesGPUs() bool {
	return slices.ContainsFunc(s.scarce, func(r scarceResource) bool { return r.isGPU })
}

func (s *stranding) sparesOthers() bool {
	return slices.ContainsFunc(s.scarce, func(r scarceResource) bool { return !r.isGPU })
}

// strandedWith weighs the GPUs that would be stranded on a node if it had that many more members.
func (s *stranding) strandedWith(c *Capacity, node int32, members int) (w weight) {
	free, allocatable := c.freeOn(node), c.pool.empty.freeOn(node)
	fractionLeft := 1.0
	for _, r := range s.cpuAndMemory {
		if allocatable[r] > 0 {
			left := max(0, free[r]-int64(members)*s.shape.amounts[r])
			fractionLeft = min(fractionLeft, float64(left)/float64(allocatable[r]))
		}
	}
	for _, r := range s.scarce {
		usable := int64(math.Floor(fractionLeft*float64(allocatable[r.number]) + tolerance))
		stranded := int64(float64(max(0, free[r.number]-usable)) * r.weight)
		if r.isGPU {
			w.gpus += stranded
		} else {
			w.others += stranded
		}
	}
	return w
}

// strandedBy weighs the GPUs that so many more members would strand on a node.
func (s *stranding) strandedBy(c *Capacity, node int32, members int) weight {
	return s.strandedWith(c, node, members).plus(s.strandedWith(c, node, 0).times(-1))
}

// roomBeforeMore is how many members, from least up to most, a node takes before they strand more than least of them do.
// Once they strand a GPU only more GPUs count, or a NIC's small steps would hide how many members share that loss.
func (s *stranding) roomBeforeMore(c *Capacity, node int32, least, most int) int {
	stranded := s.strandedWith(c, node, least)
	onlyGPUsCount := least > 0 && s.strandedBy(c, node, least).gpus > 0
	strandsMore := func(i int) bool {
		next := s.strandedWith(c, node, least+i+1)
		return next.gpus > stranded.gpus || !onlyGPUsCount && next.others > stranded.others
	}
	if least == most || strandsMore(0) {
		return least
	}
	return least + sort.Search(most-least, strandsMore)
}

// SparesAsWell reports whether some members would leave scarce resources as usable as others would. Neither may be booked.
func (c *Capacity) SparesAsWell(members, others []Member) bool {
	return slices.Compare(c.harmOf(members), c.harmOf(others)) <= 0
}

// harmOf is, in the order in which they count: the members on nodes with GPUs to spare, the GPUs that they strand, and the same for the other resources.
func (c *Capacity) harmOf(members []Member) []int64 {
	type shapeOn struct {
		shape *Shape
		node  int32
	}
	counts := map[shapeOn]int{}
	for _, m := range members {
		counts[shapeOn{m.Shape, m.Node.index}]++
	}
	var onGPUs, onOthers int64
	var stranded weight
	for at, count := range counts {
		s := at.shape.stranding
		if s == nil || s.isPlain(at.node) {
			continue
		}
		if s.hasGPUs(at.node) {
			onGPUs += int64(count)
		} else {
			onOthers += int64(count)
		}
		stranded = stranded.plus(s.strandedBy(c, at.node, count))
	}
	return []int64{onGPUs, stranded.gpus, onOthers, stranded.others}
}
