package placement

import "slices"

// marks count, by rule and then domain, the Pods on a plane that keep others away.
type marks []map[int32]int

func (m marks) at(r *rule, node int) int {
	if r.id >= len(m) {
		return 0
	}
	return m[r.id][r.of[node]]
}

// mark counts a Pod in its node's domains. Opening or closing one changes all its nodes.
func (p *plane) mark(rules []*rule, n *node, count int) {
	for _, r := range rules {
		d := r.domain(n)
		if d < 0 {
			continue
		}
		for len(p.marks) <= r.id {
			p.marks = append(p.marks, nil)
		}
		if p.marks[r.id] == nil {
			p.marks[r.id] = map[int32]int{}
		}
		if tally(p.marks[r.id], d, count) {
			for _, node := range r.nodes[d] {
				p.touch(node)
			}
		}
	}
}

// tally adds to a count, and reports whether it was 0 or now is.
func tally[K comparable](counts map[K]int, key K, change int) bool {
	was := counts[key]
	if was+change == 0 {
		delete(counts, key)
		return true
	}
	counts[key] = was + change
	return was == 0
}

// anchor counts a Pod that others' affinity selects. Unlike a mark it is the same
// on every plane, so neither a trial nor a claim can stand in for a Pod.
func (e *Engine) anchor(rules []*rule, n *node, count int) {
	for _, r := range rules {
		if d := r.domain(n); d >= 0 {
			tally(r.inCluster, n.cluster, count)
			if tally(r.inDomain, d, count) {
				r.version++
				e.anchored++
				e.lastingAt++
				e.freed++
			}
		}
	}
}

// barring is a rule that keeps members with these ties off a node, or nil.
func (p *plane) barring(t *ties, node int) *rule {
	for _, r := range t.avoids {
		if p.marks.at(r, node) > 0 {
			return r
		}
	}
	return p.unmet(t, node)
}

// unmet is an affinity that a node does not meet, or nil. The empty pool meets all,
// since the Pods may yet come.
func (p *plane) unmet(t *ties, node int) *rule {
	if t == nil || p.vacant || t.founder && !slices.ContainsFunc(t.seeks, func(r *rule) bool { return r.inCluster[p.nodes[node].cluster] > 0 }) {
		return nil
	}
	for _, r := range t.seeks {
		if r.inDomain[r.of[node]] == 0 {
			return r
		}
	}
	return nil
}

// admits is how many members with these ties a node may have, of those that it has room for.
func (p *plane) admits(t *ties, node, room int) int {
	if p.barring(t, node) != nil {
		return 0
	} else if slices.ContainsFunc(t.apart, func(apart *partition) bool { return apart.of[node] >= 0 }) {
		return 1
	}
	return room
}

// alike reports whether rules make no difference between two nodes.
func (t *ties) alike(p *plane, a, b int) bool {
	return t == nil || p.unmet(t, a) == p.unmet(t, b) && !slices.ContainsFunc(t.avoids, func(r *rule) bool {
		return r.of[a] != r.of[b] && (r.wide || r.of[a] < 0 || r.of[b] < 0 || p.marks.at(r, a) != p.marks.at(r, b))
	})
}

// anchorsMoved reports whether a view must count every node again, for its affinity.
func (v *view) anchorsMoved() bool {
	was := v.anchorsAt
	v.anchorsAt = 0
	for _, r := range v.ties.seeks {
		v.anchorsAt += r.version
	}
	return v.anchorsAt != was
}

// overlap is where a domain of a tree meets one that has room for only one member.
type overlap struct{ level, domain, spread int32 }

// spreadChange is what a change in a node's room makes of that of its domain at a
// level: one member for each domain of the spread that has a node with room.
func (v *view) spreadChange(level, position, change int) int {
	if v.overlaps == nil {
		v.overlaps = map[overlap]int{}
	}
	d := v.ties.spread.of[v.nodes[position]]
	if d >= 0 && !tally(v.overlaps, overlap{int32(level), v.levels[level].of[position], d}, change) {
		return 0
	}
	return change
}

// spreads reports whether one member of the shape can close other nodes to the next.
func (s *shape) spreads() bool { return s.ties != nil && s.ties.spread != nil }

// avoided lists those of a Pod's marks that keep one of a form's members away.
func (f *form) avoided(marks []*rule) (rules []*rule) {
	for _, r := range marks {
		if slices.ContainsFunc(f.shapes, func(s *shape) bool { return s.ties != nil && slices.Contains(s.ties.avoids, r) }) {
			rules = append(rules, r)
		}
	}
	return rules
}

func (s *shape) marks() []*rule {
	if s.ties == nil {
		return nil
	}
	return s.ties.marks
}

// leansOn reports whether a form's affinity may need a seat's Pod to stay.
func (f *form) leansOn(seat seat) bool {
	return seat.anchors() && slices.ContainsFunc(f.shapes, func(s *shape) bool {
		return s.ties != nil && s.ties.seeks != nil && slices.Contains(seat.shape.ties.anchors, s.ties.seeks[0])
	})
}

func (s seat) anchors() bool { return s.shape.ties != nil && s.shape.ties.anchors != nil && !s.gap }
