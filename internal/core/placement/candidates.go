package placement

import (
	"cmp"
	"iter"
	"math"
	"slices"
)

// candidates yields a level's domains inside scope that have room for each part,
// the tightest first. Of two as tight, it takes the one in the fuller parent.
func (t *trial) candidates(counts []int, scope domain, level int) iter.Seq[domain] {
	return func(yield func(domain) bool) {
		if !t.roomFor(counts, scope) {
			return
		}
		lead := t.scarcest(counts, scope)
		r := ranking{trial: t, counts: counts, view: t.views[lead], need: counts[lead], level: level}
		from, to := t.layout.inside(scope, level)
		// The first nearly always serves, so the rest are not sorted until it fails.
		first := r.tightest(from, to)
		if first < 0 || !yield(domain{level, first}) {
			return
		}
		var rest []int
		room := r.view.sync().room[level]
		for d := from; d < to; d++ {
			if d != first && room[d] >= r.need && r.suits(d) {
				rest = append(rest, d)
			}
		}
		slices.SortStableFunc(rest, func(a, b int) int {
			return cmp.Or(cmp.Compare(room[a], room[b]), cmp.Compare(r.parentRoom(a), r.parentRoom(b)))
		})
		for _, d := range rest {
			if !yield(domain{level, d}) {
				return
			}
		}
	}
}

// ranking compares a level's domains by their room for the scarcest part.
type ranking struct {
	trial       *trial
	counts      []int
	view        *view
	need, level int
}

func (r *ranking) suits(d int) bool {
	return r.view.levels[r.level].labelled[d] && (len(r.counts) == 1 || r.trial.roomFor(r.counts, domain{r.level, d}))
}

func (r *ranking) parent(d int) domain {
	above := max(r.level-1, 0)
	return domain{above, int(r.view.levels[above].of[r.view.levels[r.level].start[d]])}
}

func (r *ranking) parentRoom(d int) int {
	parent := r.parent(d)
	return r.view.room[parent.level][parent.index]
}

// tightest is the best of a run of domains, or -1. It goes parent by parent, so
// that its inner loop is one comparison.
func (r *ranking) tightest(from, to int) int {
	best, room := -1, r.view.room[r.level]
	for from < to && r.view.most[r.level] >= r.need {
		_, end := r.view.inside(r.parent(from), r.level)
		end = min(end, to)
		spare := uint(math.MaxInt) // what a domain must have less than to be better
		if best >= 0 {
			spare = uint(room[best] - r.need)
			if r.parentRoom(from) < r.parentRoom(best) {
				spare++
			}
		}
		for d := from; d < end && spare > 0; d++ {
			if uint(room[d]-r.need) < spare && r.suits(d) { // too little wraps round to too much
				best, spare = d, uint(room[d]-r.need)
			}
		}
		from = end
	}
	return best
}

// scarcest is the part that takes the largest share of its room in a domain.
func (t *trial) scarcest(counts []int, d domain) (lead int) {
	for part := 1; part < len(counts); part++ {
		if counts[lead] == 0 || counts[part]*t.views[lead].in(d) > counts[lead]*t.views[part].in(d) {
			lead = part
		}
	}
	return lead
}
