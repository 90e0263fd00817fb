package placement

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/internal/gang"
)

// searchBudget bounds the steps spent undoing choices for one gang in one
// domain. Packing members of mixed sizes is NP-hard.
const searchBudget = 20_000

// fit is a trial of one gang on some nodes. It books nothing on them.
type fit struct {
	shapes []*shape
	nodes  []*node
	empty  bool // as if no other gang were there
	used   map[*node]gang.Resources
	chosen [][]*node // by shape, a node for each member
	budget int
}

func newFit(shapes []*shape, nodes []*node, empty bool) *fit {
	return &fit{
		shapes: slices.Clone(shapes), nodes: nodes, empty: empty,
		used: map[*node]gang.Resources{}, chosen: make([][]*node, len(shapes)), budget: searchBudget,
	}
}

// minimum looks for room for every needed member.
func (f *fit) minimum() bool {
	spare := map[*shape]int{}
	for _, s := range f.shapes {
		if spare[s] = f.capacity(s) - s.min; spare[s] < 0 {
			return false
		}
	}
	// The shapes with the least choice go first, so that little needs undoing.
	slices.SortStableFunc(f.shapes, func(a, b *shape) int { return cmp.Compare(spare[a]+a.min, spare[b]+b.min) })
	return f.search(0, 0)
}

// gaveUp reports whether minimum failed without having tried everything.
func (f *fit) gaveUp() bool { return f.budget < 0 }

// capacity is how many members of one shape would fit, with no other beside them.
func (f *fit) capacity(s *shape) (members int) {
	for _, n := range f.nodes {
		members += f.holds(s, n)
	}
	return members
}

// search puts the rest of shape i on the nodes from first on, then the later
// shapes. It fills each node first, and tries fewer only if that fails.
func (f *fit) search(i, first int) bool {
	if i == len(f.shapes) {
		return true
	}
	missing := f.shapes[i].min - len(f.chosen[i])
	if missing == 0 {
		return f.search(i+1, 0)
	}
	for j := first; j < len(f.nodes); j++ {
		for count := min(missing, f.holds(f.shapes[i], f.nodes[j])); count > 0; count-- {
			f.put(i, f.nodes[j], count)
			if f.search(i, j+1) {
				return true
			}
			f.put(i, f.nodes[j], -count)
			// With nothing after it, a shape gains nothing by leaving room.
			if f.budget--; f.gaveUp() || i == len(f.shapes)-1 {
				return false
			}
		}
	}
	f.budget -= (len(f.nodes) - first) / 16
	return false
}

// extras adds as many members above the minimum as still fit.
func (f *fit) extras() {
	for i, s := range f.shapes {
		for _, n := range f.nodes {
			if missing := s.count - len(f.chosen[i]); missing > 0 {
				f.put(i, n, min(missing, f.holds(s, n)))
			}
		}
	}
}

func (f *fit) holds(s *shape, n *node) int {
	if !s.allows(n) {
		return 0
	}
	used, touched := f.used[n]
	if !touched && !f.empty {
		used = n.used
	}
	return n.holds(s.needs.Requests, used)
}

// put adds members of shape i to a node, or takes back the last ones added.
func (f *fit) put(i int, n *node, count int) {
	if count == 0 {
		return
	}
	if f.used[n] == nil {
		if f.used[n] = (gang.Resources{}); !f.empty {
			maps.Copy(f.used[n], n.used)
		}
	}
	f.used[n].Add(f.shapes[i].needs.Requests, count)
	if count < 0 {
		f.chosen[i] = f.chosen[i][:len(f.chosen[i])+count]
	} else {
		f.chosen[i] = append(f.chosen[i], slices.Repeat([]*node{n}, count)...)
	}
}
