package placement

import (
	"iter"
	"slices"
)

// inSegments puts each segment in turn in the tightest place for it. That cannot
// go wrong when members are alike; when they are not, it goes on to a search.
func (t *trial) inSegments(counts []int, d domain) bool {
	keep, budget := len(t.picks), t.budget
	for segment := range t.segments(counts) {
		if !t.tightest(segment, d, t.layout.segment, t.togetherInSegmentDomain) {
			t.undo(keep)
			t.budget = budget
			return len(counts) > 1 && t.searchSegments(counts, d)
		}
	}
	return true
}

// searchSegments tries every way to share the segments out among the domains,
// until its budget ends.
func (t *trial) searchSegments(counts []int, scope domain) bool {
	var segments [][]int
	for segment := range t.segments(counts) {
		segments = append(segments, slices.Clone(segment))
	}
	from, to := t.layout.inside(scope, t.layout.segment)
	homes, loads, keep := make([]int, len(segments)), map[int][]int{}, len(t.picks)
	load := func(i, sign int) {
		if loads[homes[i]] == nil {
			loads[homes[i]] = make([]int, len(counts))
		}
		for part, count := range segments[i] {
			loads[homes[i]][part] += sign * count
		}
	}
	var assign func(i int) bool
	assign = func(i int) bool {
		if i == len(segments) {
			return true
		}
		homes[i] = from
		if i > 0 && slices.Equal(segments[i], segments[i-1]) {
			homes[i] = homes[i-1] // the other order has been tried
		}
		for ; homes[i] < to && t.budget >= 0; homes[i]++ {
			load(i, 1)
			d := domain{t.layout.segment, homes[i]}
			fits := t.roomFor(loads[homes[i]], d) && t.togetherInSegmentDomain(loads[homes[i]], d)
			t.budget -= 1 + len(t.picks) - keep
			t.undo(keep)
			if fits && assign(i+1) {
				return true
			}
			load(i, -1)
		}
		return false
	}
	if !assign(0) {
		t.gaveUp = t.gaveUp || t.budget < 0
		return false
	}
	return t.placeSegments(segments, homes, loads)
}

// placeSegments fills each domain with all of its segments at once, and then
// lists the picks segment by segment, which is how ranks are dealt.
func (t *trial) placeSegments(segments [][]int, homes []int, loads map[int][]int) bool {
	keep, unused := len(t.picks), map[[2]int][]int{} // nodes, by domain and part
	for _, home := range slices.Compact(slices.Sorted(slices.Values(homes))) {
		first := len(t.picks)
		t.budget = searchBudget
		if !t.together(loads[home], domain{t.layout.segment, home}) {
			t.undo(keep)
			return false
		}
		for _, p := range t.picks[first:] {
			unused[[2]int{home, p.part}] = append(unused[[2]int{home, p.part}], slices.Repeat([]int{p.node}, p.count)...)
		}
	}
	t.picks = t.picks[:keep]
	for i, segment := range segments {
		for part, count := range segment {
			nodes := unused[[2]int{homes[i], part}]
			for _, node := range nodes[:count] {
				t.picks = append(t.picks, pick{part, node, 1})
			}
			unused[[2]int{homes[i], part}] = nodes[count:]
		}
	}
	return true
}

// segments cuts counts members of each part into segments, in rank order.
func (t *trial) segments(counts []int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		left, segment, size := slices.Clone(counts), make([]int, len(counts)), 0
		for _, role := range t.form.roles {
			for members := min(role.count, left[role.part]); members > 0; {
				take := min(members, t.segment-size)
				segment[role.part] += take
				left[role.part] -= take
				members, size = members-take, size+take
				if size == t.segment {
					if !yield(segment) {
						return
					}
					clear(segment)
					size = 0
				}
			}
		}
		if size > 0 {
			yield(segment)
		}
	}
}

// inOneSegmentDomain reports whether all of d shares a value of the segments' label.
func (t *trial) inOneSegmentDomain(d domain) bool {
	if d.level < t.layout.segment {
		return false
	}
	first, _ := t.layout.span(d)
	level := &t.layout.levels[t.layout.segment]
	return level.labelled[level.of[first]]
}

func (t *trial) togetherInSegmentDomain(counts []int, d domain) bool {
	return t.inOneSegmentDomain(d) && t.together(counts, d)
}

// segmentsIn is how many segments of a gang with one shape a domain has room for.
func (t *trial) segmentsIn(d domain) (segments int) {
	level := max(t.layout.segment, d.level)
	from, to := t.layout.inside(d, level)
	for _, room := range t.views[0].sync().room[level][from:to] {
		segments += room / t.segment
	}
	return segments
}
