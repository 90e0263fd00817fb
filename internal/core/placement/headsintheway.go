package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// headsInTheWayOf lists the heads whose reservations keep an entry out. A round gives up at the first that cannot
// make way, so the others are looked for only when somebody asks.
func (x *explainer) headsInTheWayOf(g *entry, now instant) []*entry {
	noted := x.obstacleOf(g).reservedFor
	ahead := x.headsBefore(g, now)
	if len(noted) == 0 || len(ahead) < 2 {
		return noted
	}
	plans := x.plansAt(now)
	var kept []*reservation
	for _, head := range ahead {
		if r := plans.of(head); r.hasPlan() && !g.endsBy(now, r.due.at) {
			kept = append(kept, r)
		}
	}
	unmoved := plans.unmovedBy(g, kept)
	attempt := startAttempt{round: &round{state: x.state, now: now}, gang: g}
	heads := slices.DeleteFunc(ahead, func(head *entry) bool {
		r := plans.of(head)
		wouldLend := g.canBorrow() && attempt.mayLend(r)
		return wouldLend || !slices.Contains(kept, r) || (!slices.Contains(unmoved, r) && !slices.Contains(noted, head))
	})
	if len(heads) == 0 { // each would make way or lend, but not all at once
		return noted
	}
	withinQueue := slices.DeleteFunc(noted, func(other *entry) bool { return other.reservation != nil })
	return append(heads, withinQueue...)
}

// headsBefore is [round.headsAheadOf] for the time between rounds, when a section's head may have lost its reservation.
func (x *explainer) headsBefore(g *entry, now instant) (heads []*entry) {
	if g.set.lane == nil {
		return nil
	}
	own := g.set.section()
	for _, r := range x.reservations.all {
		head := r.head
		if head == g || head.set.lane == nil {
			continue
		}
		isOwn := head.set.section() == own && share.ComparePrecedence(&head.Gang, &g.Gang) <= 0
		if isOwn || (slices.Contains(own.neighbours, head.set.section()) && order{x.state, now}.precedes(head, g)) {
			heads = append(heads, head)
		}
	}
	return heads
}

// unmovedBy tries an entry in one place after another, each outside the plans that it has met so far.
// It lists the reservations that could not make way for it, and moves no plan.
func (p *forkedPlans) unmovedBy(g *entry, kept []*reservation) (unmoved []*reservation) {
	all := scheduleOf(kept)
	var met []*reservation
	for len(met) < len(kept) {
		members, metBefore := p.placeOutside(g.request, met), len(met)
		for _, r := range kept {
			if slices.Contains(met, r) || !p.isInTheWay(members, r, all) {
				continue
			}
			met = append(met, r)
			_, canMove := p.planBeside(p.copies[g], members, r) // there is a copy only of a head, and only a head has a plan to give up
			if !canMove {
				unmoved = append(unmoved, r)
			}
		}
		if len(met) == metBefore {
			break
		}
	}
	return unmoved
}

func (p *forkedPlans) placeOutside(request *fit.Request, reservations []*reservation) (members []fit.Member) {
	present, room := p.holders.present, scheduleOf(reservations).roomNow(p.holders)
	present.Try(func() {
		present.BookRoom(room)
		members = present.Place(request, request.Min())
	})
	return members
}
