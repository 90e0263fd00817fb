package placement

import (
	"maps"
	"slices"
	"sort"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// limitReservation is when a waiting gang will be within its queue's limits.
//
// For example, a queue with a limit of 16 GPUs holds 8 until 10:00 and 4 until 12:00, and its first gang needs 12.
// That is due at 10:00, when the queue will hold all 16. The 4 that are left now go only to a gang that ends by then.
type limitReservation struct {
	gang *entry
	period
	// heldByBookings is what the queue's present gangs will still hold when the gang is due.
	heldByBookings []int64
}

// limitPlanner works out one queue's reservations, one after another.
type limitPlanner struct {
	planner
	queue *share.Queue
	// bookings has the queue's, in each order of ends.
	bookings [2][]*booking
}

func planLimits(nodes planner, q *share.Queue, reservations []limitReservation) {
	p := limitPlanner{planner: nodes, queue: q}
	for i := range reservations {
		reserved := &reservations[i]
		reserved.period = periodFrom(p.due(reserved.gang, reservations[:i]), p.now, reserved.gang.timeLimit)
		reserved.heldByBookings = p.heldByBookingsAt(reserved.due, viewpointOf(reserved.gang))
	}
}

type limitsFreeKey struct {
	gang                    *entry
	queueRevision, settings int
}

// limitsFreeAt is when so many of its queue's bookings will have ended that an entry is within the limits.
// It is lastMoment if that is not at a known time.
func (p planner) limitsFreeAt(g *entry) moment {
	if !g.Queue.HasLimits() || g.isWithinLimits() {
		return firstMoment
	}
	return g.set.limitsFreeAt.get(limitsFreeKey{g, g.Queue.Revision(), p.queues.SettingsRevision()}, func() moment {
		limits := limitPlanner{planner: p, queue: g.Queue}
		if at, found := limits.earliest(g, firstMoment, nil); found {
			return at
		}
		return lastMoment
	})
}

// heldAt is what a queue will hold at a moment, if its bookings then hold some amounts and the reservations' gangs start when they are due.
func heldAt(m moment, byBookings []int64, reservations []limitReservation) []int64 {
	held := slices.Clone(byBookings)
	for _, reserved := range reservations {
		if reserved.covers(m) {
			addMinimum(held, reserved.gang)
		}
	}
	return held
}

func (p *limitPlanner) heldByBookingsAt(m moment, v viewpoint) []int64 {
	held := slices.Clone(p.queue.Held())
	for b := range p.holders.byQueue[p.queue] {
		fit.AddAmounts(held, v.goneAt(m, b).of(b.members), -1)
	}
	return held
}

// roomDue is the earliest that an entry can expect to have nodes: when the head of its section is due, unless it goes before that.
func (p *limitPlanner) roomDue(g *entry) moment {
	head := g.set.section().head
	if head == nil || head.reservation == nil || (head != g && order{p.state, p.now}.precedes(g, head)) {
		return firstMoment
	}
	p.update(head.reservation)
	if !head.reservation.hasPlan() {
		return firstMoment
	}
	return head.reservation.due
}

// due is the earliest moment at which an entry has nodes, and is within the limits beside the earlier reservations.
func (p *limitPlanner) due(g *entry, earlier []limitReservation) moment {
	from := p.roomDue(g)
	for _, a := range assumptions {
		if a.order == byTimeLimit && !from.hasTime() {
			continue
		}
		start := from
		if start.isBefore(a.order.first()) {
			start = a.order.first()
		}
		if due, found := p.earliest(g, start, limitsAssuming(a, earlier)); found {
			return due
		}
	}
	return lastMoment
}

func limitsAssuming(a assumption, reservations []limitReservation) (assumed []limitReservation) {
	for _, reserved := range reservations {
		if period, counts := a.periodOf(reserved.period); counts {
			reserved.period = period
			assumed = append(assumed, reserved)
		}
	}
	return assumed
}

// earliest considers start, and the later moments of its order at which a booking or an earlier reservation ends.
func (p *limitPlanner) earliest(g *entry, start moment, earlier []limitReservation) (moment, bool) {
	order, v := start.order(), viewpointOf(g)
	held, toEnd := p.heldByBookingsAt(start, v), p.endingAfter(start)
	for m, more := start, true; more; m, more = nextEnd(m, toEnd, earlier) {
		for ; len(toEnd) > 0 && m.hasEnded(toEnd[0]); toEnd = toEnd[1:] {
			b := toEnd[0]
			fit.AddAmounts(held, v.goneAt(order.first(), b).of(b.members), 1) // what it yields was subtracted at the start
			fit.AddAmounts(held, b.members, -1)
		}
		if p.isWithinLimits(g, periodFrom(m, p.now, g.timeLimit), held, earlier) {
			return m, true
		}
	}
	return moment{}, false
}

// endingAfter lists the queue's bookings that end after a moment, in that moment's order.
func (p *limitPlanner) endingAfter(m moment) []*booking {
	order := m.order()
	if p.bookings[order] == nil {
		all := slices.SortedFunc(maps.Keys(p.holders.byQueue[p.queue]), order.compare)
		p.bookings[order] = slices.DeleteFunc(all, func(b *booking) bool { return !order.includes(b) })
	}
	all := p.bookings[order]
	return all[sort.Search(len(all), func(i int) bool { return !m.hasEnded(all[i]) }):]
}

func nextEnd(after moment, toEnd []*booking, earlier []limitReservation) (next moment, found bool) {
	if len(toEnd) > 0 {
		next, found = after.order().endOf(toEnd[0]), true
	}
	for _, reserved := range earlier {
		if end := (moment{at: reserved.end}); end.hasTime() && after.isBefore(end) && (!found || end.isBefore(next)) {
			next, found = end, true
		}
	}
	return next, found
}

// isWithinLimits reports whether an entry could run for a period, and leave each earlier gang within the limits when that is due.
// held is what the queue's bookings hold at its start.
func (p *limitPlanner) isWithinLimits(g *entry, during period, held []int64, earlier []limitReservation) bool {
	fitsAt := func(m moment, held []int64) bool {
		return p.queue.WithinLimits(heldAt(m, held, earlier), g.request.MinAmounts())
	}
	if !p.queue.WithinLimits(held, g.request.MinAmounts()) || !fitsAt(during.due, held) {
		return false
	}
	return !slices.ContainsFunc(earlier, func(reserved limitReservation) bool {
		return reserved.startsDuring(during) && !fitsAt(reserved.due, reserved.heldByBookings)
	})
}
