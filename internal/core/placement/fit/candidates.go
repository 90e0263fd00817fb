package fit

import (
	"cmp"
	"iter"
	"math"
	"slices"
)

// candidates yields the domains of a level inside scope that have room for each part, the tightest first.
// Of two that are equally tight, the one in the fuller parent comes first.
func (s *Search) candidates(counts Counts, scope Domain, level int) iter.Seq[Domain] {
	return func(yield func(Domain) bool) {
		if !s.hasRoomForEach(counts, scope) {
			return
		}
		part := s.scarcestPart(counts, scope)
		r := ranking{search: s, counts: counts, index: s.indexes[part].sync(), need: counts[part], level: level, best: noDomain}
		// The first nearly always serves, so the rest are not sorted until it has failed.
		r.findTightest(scope)
		if r.best == noDomain || !yield(Domain{level, r.best}) {
			return
		}
		for _, d := range r.others(scope) {
			if !yield(d) {
				return
			}
		}
	}
}

// scarcestPart is the part that takes the largest fraction of its room in a domain.
func (s *Search) scarcestPart(counts Counts, d Domain) (scarcest int) {
	for part := 1; part < len(counts); part++ {
		if counts[scarcest] == 0 || counts[part]*s.indexes[scarcest].in(d) > counts[scarcest]*s.indexes[part].in(d) {
			scarcest = part
		}
	}
	return scarcest
}

// ranking compares the domains of a level by their room for the scarcest part.
type ranking struct {
	search *Search
	counts Counts
	// index and need are those of the scarcest part.
	index *roomIndex
	need  int
	level int
	// best is the tightest domain found so far, or noDomain.
	best int32
}

func (r *ranking) isSuitable(domain int32) bool {
	d := Domain{r.level, domain}
	return r.index.tree.domain(d).labelled && (len(r.counts) == 1 || r.search.hasRoomForEach(r.counts, d))
}

func (r *ranking) parentRoom(domain int32) int {
	return r.index.room[r.level-1][r.index.tree.domain(Domain{r.level, domain}).parent]
}

// findTightest updates best from the domains inside d, which has room enough.
func (r *ranking) findTightest(d Domain) {
	switch {
	case r.index.most[r.level] < r.need:
		return
	case d.level == r.level:
		if r.isSuitable(d.index) {
			r.best = d.index
		}
	case d.level == r.level-1:
		r.findTightestChild(d)
	default:
		room := r.index.room[d.level+1]
		for _, child := range r.index.tree.domain(d).children {
			if room[child] >= r.need {
				r.findTightest(Domain{d.level + 1, child})
			}
		}
	}
}

// findTightestChild is the engine's hottest loop, so it makes one comparison for each child.
func (r *ranking) findTightestChild(parent Domain) {
	room, need := r.index.room[r.level], r.need
	// A child is better than the best if it has less room to spare than this.
	bound := uint(math.MaxInt)
	if r.best != noDomain {
		bound = uint(room[r.best] - need)
		if r.index.room[parent.level][parent.index] < r.parentRoom(r.best) {
			bound++
		}
	}
	children := r.index.tree.domain(parent).children
	for {
		i := firstWithLessToSpare(children, room, need, bound)
		if i < 0 {
			return
		}
		if child := children[i]; r.isSuitable(child) {
			r.best = child
			bound = uint(room[child] - need)
		}
		children = children[i+1:]
	}
}

// firstWithLessToSpare returns the position of the first domain whose room is at least need and less than need+bound, or -1.
func firstWithLessToSpare(domains []int32, room []int, need int, bound uint) int {
	if bound == 0 {
		return -1
	}
	for i, domain := range domains {
		if uint(room[domain]-need) < bound { // too little room wraps round to a huge number
			return i
		}
	}
	return -1
}

// others lists the suitable domains inside scope apart from the best, in order.
func (r *ranking) others(scope Domain) (domains []Domain) {
	room := r.index.sync().room[r.level]
	for d := range r.index.tree.inside(scope, r.level) {
		if d.index != r.best && room[d.index] >= r.need && r.isSuitable(d.index) {
			domains = append(domains, d)
		}
	}
	slices.SortStableFunc(domains, func(a, b Domain) int {
		return cmp.Or(cmp.Compare(room[a.index], room[b.index]), cmp.Compare(r.parentRoom(a.index), r.parentRoom(b.index)))
	})
	return domains
}
