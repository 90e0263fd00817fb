package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// placeNominated starts each preemptor that now fits, wherever that is.
// A preemptor that has nobody in its way and still does not fit has lost a node, and goes back in line.
func (r *round) placeNominated() {
	for _, g := range slices.Clone(r.nominations.preemptors) {
		isLastChance := len(r.nominations.blockers(g)) == 0
		var members []fit.Member
		if r.isWithinLimitsOnceNominated(g) {
			members = r.placeNominee(g, isLastChance)
		}
		switch {
		case members != nil:
			r.nominations.forget(g)
			r.start(g, holding{members: members, preemptedBefore: g.preemptedBefore})
		case isLastChance:
			r.returnToLine(g)
		}
	}
}

// isWithinLimitsOnceNominated is false while victims in a preemptor's own queue still hold the part of its limits that it needs.
// The queue has been charged for its nominations already, but those have yet to start.
func (r *round) isWithinLimitsOnceNominated(g *entry) bool {
	if g.Replacement || !g.Queue.HasLimits() {
		return true
	}
	held := slices.Clone(g.Queue.Held())
	for _, other := range r.nominations.preemptors {
		if other.Queue == g.Queue {
			fit.AddAmounts(held, other.members, -1)
		}
	}
	return g.Queue.WithinLimits(held, g.request.MinAmounts())
}

// placeNominee keeps a preemptor out of the heads' room, unless that is its last chance. The room that was held for it is no part of theirs.
func (r *round) placeNominee(g *entry, isLastChance bool) []fit.Member {
	present, nodes := r.holders.present, g.request.NodeSets().All
	place := func(want fit.Counts, outside fit.Room) (members []fit.Member) {
		present.Try(func() {
			present.BookRoom(outside)
			present.Release(g.members)
			if !g.nomination.miss.Stands(present, g.request) {
				members = r.place(g, want)
			}
			if members == nil {
				g.nomination.miss.Record(present, g.request)
			}
		})
		return members
	}
	heads := slices.DeleteFunc(slices.Clone(r.reservations.all), func(reserved *reservation) bool {
		return !reserved.head.request.NodeSets().All.Overlaps(nodes)
	})
	if len(heads) == 0 {
		return place(r.countsForNominee(g), fit.Room{})
	}
	// Nothing checks extras against the reservations, so it gets none.
	anywhere := place(g.request.Min(), fit.Room{})
	if anywhere == nil {
		return nil
	}
	slices.SortFunc(heads, compareSerials)
	outside := place(g.request.Min(), scheduleOf(r.keptByNominee(g, heads)).roomNow(r.holders))
	if outside == nil && isLastChance {
		return anywhere
	}
	return outside
}

func (r *round) countsForNominee(g *entry) fit.Counts {
	if !g.Queue.HasLimits() {
		return g.request.Max()
	}
	headroom := g.Queue.Headroom()
	fit.AddAmounts(headroom, g.members, 1) // the queue has been charged for the nomination already
	return g.request.MaxWithin(headroom)
}

// keptByNominee is stillDueAfter, and also a head that is due just as the nominee would end.
// That one may be waiting only for the room that is held for the nominee, which could go elsewhere.
func (r *round) keptByNominee(g *entry, heads []*reservation) []*reservation {
	kept, end := r.stillDueAfter(g, heads), r.now.add(g.timeLimit)
	return slices.DeleteFunc(heads, func(reserved *reservation) bool {
		return !slices.Contains(kept, reserved) && (!reserved.hasPlan() || reserved.due.at != end)
	})
}
