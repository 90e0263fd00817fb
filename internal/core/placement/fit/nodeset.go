package fit

import (
	"encoding/binary"
	"iter"
	"slices"
)

// NodeSet is some of a pool's nodes, and the resources that are contended for on them.
// It never changes, and equal sets are one object until [Pool.ForgetNodeSets] drops it.
type NodeSet struct {
	pool  *Pool
	nodes bitmap
	size  int
	// contended is by resource.
	contended []bool
	// forgotten says that the pool no longer keeps the set's totals up to date, or hands it out.
	forgotten bool

	// sums and total are nil until they are first needed.
	sums  []exactSum
	total []float64
	// intersections has nil for a set that shares no node with this one.
	intersections map[*NodeSet]*NodeSet
}

// nodeSets is the pool's table of node sets.
type nodeSets struct {
	byKey map[string]*NodeSet
	// kept is how many sets ForgetNodeSets last kept.
	kept int
	// key is a buffer.
	key []byte
}

// nodeSet returns the one set with these contents. It does not keep its arguments.
func (p *Pool) nodeSet(nodes bitmap, contended []bool) *NodeSet {
	nodes = nodes.trimmed()
	key := p.nodeSets.key[:0]
	key, _ = binary.Append(key, binary.LittleEndian, contended) // both have a fixed size, so neither can fail
	key, _ = binary.Append(key, binary.LittleEndian, []uint64(nodes))
	p.nodeSets.key = key
	set := p.nodeSets.byKey[string(key)]
	if set == nil {
		set = &NodeSet{pool: p, nodes: slices.Clone(nodes), size: nodes.count(), contended: slices.Clone(contended)}
		p.nodeSets.byKey[string(key)] = set
	}
	return set
}

// maxUnusedNodeSets is how many node sets may pile up, beyond twice those last in use.
const maxUnusedNodeSets = 64

// ForgetNodeSets drops all but the sets in use and their intersections, if many others have piled up.
// It reports whether it did. See [NodeSet.IsForgotten].
func (p *Pool) ForgetNodeSets(inUse func() []*NodeSet) bool {
	table := &p.nodeSets
	if len(table.byKey) <= 2*table.kept+maxUnusedNodeSets {
		return false
	}
	for _, set := range table.byKey {
		set.forgotten = true
	}
	used := inUse()
	for _, set := range used {
		set.forgotten = false
	}
	var common []*NodeSet
	for _, set := range used {
		common = set.appendIntersectionsInUse(common)
	}
	for _, set := range common {
		set.forgotten = false
	}
	for key, set := range table.byKey {
		set.intersections = nil
		if set.forgotten {
			delete(table.byKey, key)
		}
	}
	table.kept = len(table.byKey)
	return true
}

func (s *NodeSet) appendIntersectionsInUse(list []*NodeSet) []*NodeSet {
	for other, common := range s.intersections {
		if common != nil && !other.forgotten {
			list = append(list, common)
		}
	}
	return list
}

// IsForgotten reports whether the pool has dropped the set. The caller must then drop it too.
func (s *NodeSet) IsForgotten() bool { return s.forgotten }

// Size counts the nodes.
func (s *NodeSet) Size() int { return s.size }

// Contains reports whether a node is in the set.
func (s *NodeSet) Contains(n *Node) bool { return s.nodes.has(n.index) }

// HasAnyOf reports whether any of the members is on one of the set's nodes.
func (s *NodeSet) HasAnyOf(members []Member) bool {
	for i := range members {
		if s.Contains(members[i].Node) {
			return true
		}
	}
	return false
}

// Overlaps reports whether two sets share a node.
func (s *NodeSet) Overlaps(other *NodeSet) bool { return s.nodes.overlaps(other.nodes) }

// Intersection is the nodes and the resources that two sets have in common. It is nil if they share no node.
func (s *NodeSet) Intersection(other *NodeSet) *NodeSet {
	if s == other {
		return s
	}
	common, known := s.intersections[other]
	if known {
		return common
	}
	if s.Overlaps(other) {
		contended := make([]bool, len(s.contended))
		for r := range contended {
			contended[r] = s.contended[r] && other.contended[r]
		}
		common = s.pool.nodeSet(s.nodes.and(other.nodes), contended)
	}
	if s.intersections == nil {
		s.intersections = map[*NodeSet]*NodeSet{}
	}
	s.intersections[other] = common
	return common
}

// IsCloseTo reports whether another set differs from this one in fewer nodes than half of this one's.
func (s *NodeSet) IsCloseTo(other *NodeSet) bool {
	return 2*s.nodes.countDifferences(other.nodes) < s.size
}

// Closest returns the set from which this one differs in the fewest nodes, or nil if that is no fewer than it has.
// A sum over this set is then best worked out from the sum over that one, by [NodeSet.Changes].
func (s *NodeSet) Closest(others iter.Seq[*NodeSet]) (closest *NodeSet) {
	fewest := s.size
	for other := range others {
		if max(s.size-other.size, other.size-s.size) >= fewest {
			continue
		}
		if differences := s.nodes.countDifferences(other.nodes); differences < fewest {
			closest, fewest = other, differences
		}
	}
	return closest
}

// Changes yields the index of each node that this set has and another lacks, with 1, and the reverse with -1.
// The other set may be nil.
func (s *NodeSet) Changes(from *NodeSet) iter.Seq2[int, int] {
	var before bitmap
	if from != nil {
		before = from.nodes
	}
	return func(yield func(int, int) bool) {
		for node := range s.nodes.differences(before) {
			sign := -1
			if s.nodes.has(node) {
				sign = 1
			}
			if !yield(int(node), sign) {
				return
			}
		}
	}
}

// Total is what the nodes have in all. It has 0 for a resource that is not contended for.
// The pool keeps the result up to date, and the caller must not change it.
func (s *NodeSet) Total() []float64 {
	if s.total != nil {
		return s.total
	}
	sums := make([]exactSum, len(s.contended))
	from := s.Closest(s.pool.nodeSets.withTotals())
	if from != nil {
		copy(sums, from.sums)
	}
	s.sums = sums
	s.total = make([]float64, len(sums))
	s.addToTotal(make([]int64, len(sums)), 0)
	for node, sign := range s.Changes(from) {
		s.addToTotal(s.pool.empty.freeOn(int32(node)), sign)
	}
	return s.total
}

func (t *nodeSets) withTotals() iter.Seq[*NodeSet] {
	return func(yield func(*NodeSet) bool) {
		for _, set := range t.byKey {
			if set.total != nil && !yield(set) {
				return
			}
		}
	}
}

// addAllocatable follows a change to what a node has.
func (t *nodeSets) addAllocatable(n *Node, amounts []int64, sign int) {
	if len(t.byKey) == 0 {
		return
	}
	for set := range t.withTotals() {
		if set.Contains(n) {
			set.addToTotal(amounts, sign)
		}
	}
}

func (s *NodeSet) addToTotal(amounts []int64, sign int) {
	for r, amount := range amounts {
		s.sums[r].add(int64(sign) * amount)
		if s.contended[r] {
			s.total[r] = s.sums[r].float()
		}
	}
}
