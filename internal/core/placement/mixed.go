package placement

import (
	"cmp"
	"slices"
)

// searchBudget bounds the steps spent on one level's domains when members of
// mixed sizes do not fit at the first try. Packing them is NP-hard.
const searchBudget = 20_000

// together puts members in a domain that has room for each part taken alone.
func (t *trial) together(counts []int, d domain) bool {
	// The empty pool meets any spread, since the Pods that would even it out may yet come.
	if t.form.skewed && !t.vacant {
		return t.evenly(counts, d)
	} else if len(counts) == 1 {
		t.fill(0, d, counts[0])
		return true
	}
	// The parts with the least choice go first, so that little needs undoing.
	var parts []int
	for part, count := range counts {
		if count > 0 {
			parts = append(parts, part)
		}
	}
	slices.SortStableFunc(parts, func(a, b int) int { return cmp.Compare(t.views[a].in(d), t.views[b].in(d)) })
	keep := len(t.picks)
	for _, part := range parts {
		if t.views[part].in(d) < counts[part] {
			t.undo(keep)
			return t.search(counts, parts, d)
		}
		t.fill(part, d, counts[part])
	}
	return true
}

// search tries every way to share the domain's nodes out, until its budget ends.
func (t *trial) search(counts, parts []int, d domain) bool {
	if t.budget < 0 {
		t.gaveUp = true
		return false
	}
	s := packing{trial: t, counts: counts, parts: parts}
	short := make([]float64, len(t.resources))
	for _, part := range parts {
		t.views[part].sync()
		for r, amount := range t.form.shapes[part].asks {
			short[r] += float64(amount) * float64(counts[part])
		}
	}
	for position, end := t.layout.span(d); position < end; position++ {
		if slices.ContainsFunc(parts, func(part int) bool { return t.views[part].byNode[position] > 0 }) {
			s.nodes = append(s.nodes, t.layout.nodes[position])
			for r, free := range t.on(t.layout.nodes[position]) {
				short[r] -= float64(max(free, 0))
			}
		}
	}
	return slices.Max(short) <= 0 && s.next(0)
}

// packing is a search in progress.
type packing struct {
	*trial
	counts, parts, nodes []int
}

// next places parts[i] and all that follow it.
func (s *packing) next(i int) bool {
	if i == len(s.parts) {
		return true
	}
	room := 0
	for _, node := range s.nodes {
		room += s.holds(s.form.shapes[s.parts[i]], node)
	}
	s.budget -= len(s.nodes) / 8
	return s.spread(i, 0, s.counts[s.parts[i]], room)
}

// spread places the missing members of parts[i] on the nodes from first on, which
// have that much room for them. It fills each node, and tries fewer if that fails.
func (s *packing) spread(i, first, missing, room int) bool {
	if missing == 0 {
		return s.next(i + 1)
	}
	part, failed := s.parts[i], -1
	for j := first; room >= missing && j < len(s.nodes); j++ {
		node := s.nodes[j]
		holds := s.holds(s.form.shapes[part], node)
		room -= holds
		if holds == 0 || failed >= 0 && s.alike(failed, node) {
			continue
		}
		for count := min(missing, holds); count > 0 && count+room >= missing; count-- {
			keep := len(s.picks)
			s.put(part, node, count)
			if s.spread(i, j+1, missing-count, room) {
				return true
			}
			s.undo(keep)
			s.budget--
			if s.budget < 0 {
				s.gaveUp = true
				return false
			}
		}
		failed = node
	}
	return false
}

// alike reports whether two nodes could swap what is put on them.
func (s *packing) alike(a, b int) bool {
	return slices.Equal(s.on(a), s.on(b)) && !slices.ContainsFunc(s.form.shapes, func(shape *shape) bool {
		return shape.filter.allows(a) != shape.filter.allows(b) || !shape.ties.alike(s.plane, a, b)
	})
}
