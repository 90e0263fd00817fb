package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// limitStanding is how an entry stands with its queue's limits.
type limitStanding struct {
	// excess is what its queue must free first. It is nil if that is nothing.
	excess []int64
	// mustWait says that the entry could not free so much by preemption, or that what is left is reserved.
	mustWait bool
}

func (s limitStanding) allowStart() bool { return !s.mustWait && s.excess == nil }

func (s limitStanding) allowPreemption() bool { return !s.mustWait }

// limitReservations keeps a part of each queue's limits for the first entry of each of its lanes.
// Without that, a queue's small gangs would pass its large ones for ever. It lasts for one round.
type limitReservations struct {
	*round
	byQueue map[*share.Queue]*memo[limitsKey, *queueReservations]
}

type limitsKey struct{ queueRevision, pass, heads int }

// queueReservations are one queue's, in the queue's order.
type queueReservations struct {
	all []limitReservation
	// wanted is what the queue would hold if all of their gangs started now.
	wanted    []int64
	isPlanned bool
}

// check notes on the entry whose reservation holds it back, if any does.
func (l *limitReservations) check(g *entry) limitStanding {
	if g.Replacement || !g.Queue.HasLimits() {
		return limitStanding{}
	}
	standing := limitStanding{excess: g.Queue.Excess(g.request.MinAmounts())}
	if standing.excess != nil && !l.couldFree(g, standing.excess) {
		standing.mustWait = true
		return standing
	}
	if reservedFor := l.reserversAgainst(g); reservedFor != nil {
		standing.mustWait = true
		g.obstacle = obstacle{round: l.rounds, reason: events.ReasonQueueLimitReached, reservedFor: reservedFor}
	}
	return standing
}

// reserversAgainst lists the earlier entries that would be over the limits when they are due, if an entry started now.
func (l *limitReservations) reserversAgainst(g *entry) (reservers []*entry) {
	for _, reserved := range l.keptBy(g, g.request.MinAmounts()) {
		if !g.Queue.WithinLimits(reserved.held, g.request.MinAmounts()) {
			reservers = append(reservers, reserved.gang)
		}
	}
	return reservers
}

// couldFree reports whether an entry's queue holds so much in gangs that are stopping, or that the entry may preempt.
func (l *limitReservations) couldFree(g *entry, excess []int64) bool {
	left, preemptor := slices.Clone(excess), g.asPreemptor()
	for key, group := range l.holders.possibleVictims {
		if key.Queue != g.Queue {
			continue
		}
		for r, amount := range group.yielded(yieldOf(key, preemptor)) {
			left[r] -= amount
		}
	}
	for holder := range l.holders.leaving {
		if holder.Queue == g.Queue && holder.isStopping() {
			fit.AddAmounts(left, holder.members, -1)
		}
	}
	return slices.Max(left) <= 0
}

// allowedCounts is how many members an entry may start with. Extras stop at the limits, and take nothing that is reserved.
func (l *limitReservations) allowedCounts(g *entry) fit.Counts {
	if !g.Queue.HasLimits() || slices.Equal(g.request.Min(), g.request.Max()) {
		return g.request.Max()
	}
	headroom := g.Queue.Headroom()
	all := make([]float64, len(headroom))
	for r := range all {
		all[r] = float64(headroom[r])
	}
	for _, reserved := range l.keptBy(g, all) {
		for r, held := range reserved.held {
			headroom[r] = min(headroom[r], g.Queue.Limit(r)-held)
		}
	}
	return g.request.MaxWithin(headroom)
}

// limitsWhenDue is a waiting gang, and what its queue will hold once it has started.
type limitsWhenDue struct {
	gang *entry
	held []int64
}

// keptBy lists the reservations that an entry must keep to, if it starts now with up to these amounts.
func (l *limitReservations) keptBy(g *entry, amounts []float64) (kept []limitsWhenDue) {
	reservations := l.of(g.Queue)
	ahead := reservations.ahead(l.order, g)
	if len(ahead) == 0 || g.Queue.WithinLimits(reservations.wanted, amounts) {
		return nil
	}
	l.plan(g.Queue, reservations)
	for _, reserved := range ahead {
		if !g.endsBy(l.now, reserved.due.at) && !l.wouldYieldTo(reserved.gang, g) {
			kept = append(kept, limitsWhenDue{reserved.gang, heldAt(reserved.due, reserved.heldByBookings, ahead)})
		}
	}
	return kept
}

// ahead lists those whose gangs go before an entry.
func (rs *queueReservations) ahead(o order, g *entry) []limitReservation {
	count, _ := slices.BinarySearchFunc(rs.all, g, func(reserved limitReservation, g *entry) int { return o.compareInQueue(reserved.gang, g) })
	return rs.all[:count]
}

// plan works out when each is due, unless that is known.
func (l *limitReservations) plan(q *share.Queue, reservations *queueReservations) {
	if !reservations.isPlanned {
		reservations.isPlanned = true
		planLimits(l.planner, q, reservations.all)
	}
}

// wouldYieldTo reports whether a waiting entry could preempt the whole of another, once that had started.
func (l *limitReservations) wouldYieldTo(preemptor, g *entry) bool {
	return g.joining == nil && !preemptor.wasDisplacedBy(g) && yieldOf(g.asHolder(), preemptor.asPreemptor()) == yieldsAll
}

func (l *limitReservations) of(q *share.Queue) *queueReservations {
	if l.byQueue == nil {
		l.byQueue = map[*share.Queue]*memo[limitsKey, *queueReservations]{}
	}
	if l.byQueue[q] == nil {
		l.byQueue[q] = &memo[limitsKey, *queueReservations]{}
	}
	return l.byQueue[q].get(limitsKey{q.Revision(), l.passes, l.reservations.serials}, func() *queueReservations {
		reservations := &queueReservations{wanted: slices.Clone(q.Held())}
		for _, lane := range l.line.lanesOf[q] {
			if g := l.firstThatCanStart(lane); g != nil {
				reservations.all = append(reservations.all, limitReservation{gang: g})
				addMinimum(reservations.wanted, g)
			}
		}
		slices.SortFunc(reservations.all, func(a, b limitReservation) int { return l.order.compareInQueue(a.gang, b.gang) })
		return reservations
	})
}

// firstThatCanStart leaves out the entries that would wait for ever, and replacements, which may pass the limits.
func (l *limitReservations) firstThatCanStart(lane *lane) (first *entry) {
	for _, set := range lane.sets {
		g := set.first()
		if g.Replacement || (first != nil && l.order.compareInQueue(first, g) < 0) {
			continue
		}
		if l.limitsWillComeFree(g) && !(feasibility{l.state}).waitsForGood(g) {
			first = g
		}
	}
	return first
}

// limitsWillComeFree is false if an entry needs a part of its queue's limits that services hold, and it may not preempt them.
func (l *limitReservations) limitsWillComeFree(g *entry) bool {
	held := g.Queue.HeldByLongRunning()
	if g.Queue.WithinLimits(held, g.request.MinAmounts()) {
		return true
	}
	held = slices.Clone(held)
	for key, group := range l.holders.possibleVictims {
		if key.Queue != g.Queue || !key.LongRunning {
			continue
		}
		for r, amount := range group.yielded(yieldOf(key, g.asPreemptor())) {
			held[r] -= amount
		}
	}
	return g.Queue.WithinLimits(held, g.request.MinAmounts())
}

func addMinimum(amounts []int64, g *entry) {
	for r, amount := range g.request.MinAmounts() {
		amounts[r] += int64(amount)
	}
}
