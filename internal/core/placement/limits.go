package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// limitReservation keeps a part of a queue's limits for the first entry in a round that they held back, or for the head.
// Without it, the queue's small gangs would pass its large ones for ever.
type limitReservation struct {
	gang *entry
	// due is when the gang will be within the limits, and held is what the queue will hold then, with the gang.
	// Both are worked out when first needed, and held is nil until then.
	due  instant
	held []int64
}

type limitReservations map[*share.Queue]*limitReservation

// of returns a queue's reservation, or nil if it has none for an entry that is still in line.
func (l limitReservations) of(q *share.Queue) *limitReservation {
	if reserved := l[q]; reserved != nil && reserved.gang.inLine() {
		return reserved
	}
	return nil
}

// reserve makes a reservation for an entry unless its queue has one, and reports whether it did.
func (l limitReservations) reserve(g *entry) bool {
	if !g.Queue.HasLimits() || l.of(g.Queue) != nil {
		return false
	}
	l[g.Queue] = &limitReservation{gang: g}
	return true
}

// charge follows an entry that has been given room now.
func (l limitReservations) charge(g *entry, now instant) {
	if reserved := l.of(g.Queue); reserved != nil && reserved.held != nil && !g.endsBy(now, reserved.due) {
		fit.AddAmounts(reserved.held, g.members, 1)
	}
}

// allowedCounts is how many members an entry may start with. Extras stop at the limits, and take nothing that is reserved.
func (l limitReservations) allowedCounts(g *entry) fit.Counts {
	switch {
	case !g.Queue.HasLimits():
		return g.request.Max()
	case l.of(g.Queue) != nil:
		return g.request.Min()
	}
	return g.request.MaxWithin(g.Queue.Headroom())
}

// leavesRoomFor reports whether an entry would be within the limits beside the gang that they are reserved for.
func (l *limitReservation) leavesRoomFor(g *entry) bool {
	return l.held == nil || g.Queue.WithinLimits(l.held, g.request.MinAmounts())
}

// dueWithinLimits is when enough of its queue's holders will have ended for an entry to be within the limits,
// and what the queue will then hold, with the entry.
func dueWithinLimits(g *entry, h *holders) (due instant, held []int64) {
	due, held = soon, slices.Clone(g.Queue.Held())
	for _, other := range h.byEnd.entries {
		if g.Queue.WithinLimits(held, g.request.MinAmounts()) {
			break
		}
		if other.Queue == g.Queue {
			fit.AddAmounts(held, other.members, -1)
			due = other.end
		}
	}
	return due, withMinimum(held, g.request)
}

// withMinimum returns the sum of amounts and a request's minimum.
func withMinimum(amounts []int64, request *fit.Request) []int64 {
	sum := slices.Clone(amounts)
	for r, amount := range request.MinAmounts() {
		sum[r] += int64(amount)
	}
	return sum
}
