package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
)

// This file is about the nodes of a lane's first entry, while its queue's limits hold it back.
//
// If the limits will be free by the time that it has nodes, they are no obstacle, and it is a head like any other.
// Otherwise it keeps its nodes only from its own queue's later entries, so that other queues are not held up.

// mayLeadOverLimits reports whether an entry that is over its queue's limits is to be a head all the same.
// A head thus stays one when its own queue's backfill takes the limits until it is due.
func (l *limitReservations) mayLeadOverLimits(g *entry, standing limitStanding) bool {
	isFirstOfLane := slices.ContainsFunc(l.of(g.Queue).all, func(reserved limitReservation) bool { return reserved.gang == g })
	if standing.excess == nil || !isFirstOfLane {
		return false
	}
	freeAt := l.planner.limitsFreeAt(g)
	if !freeAt.hasTime() || freeAt == firstMoment {
		return false
	}
	isPromised := g.reservation != nil && g.reservation.hasPlan() && !g.reservation.due.isBefore(freeAt)
	if !isPromised && l.planner.mayFitAt(g, moment{at: freeAt.at - 1}) {
		return false
	}
	return l.reserversAgainst(g) == nil
}

// mayFitAt leaves out the heads' plans, and searches for nothing.
func (p planner) mayFitAt(g *entry, m moment) bool {
	t := p.reservations.timeline(&reservation{head: g, viewpoint: viewpointOf(g), plan: plan{period: period{due: m}}}, m.order())
	t.moveTo(m)
	return t.capacity.MayFit(g.request)
}

// followLimits keeps a head's due time from coming forward to before its queue's limits are free.
func (p planner) followLimits(r *reservation) {
	if r.isWithinQueue {
		return
	}
	notBefore := firstMoment
	if r.members != nil {
		notBefore = slices.MinFunc([]moment{p.limitsFreeAt(r.head), r.due}, moment.compare)
	}
	r.mayBeLate = r.mayBeLate || notBefore.isBefore(r.notBefore)
	r.notBefore = notBefore
}

// nodesKeptFrom lists the reservations of nodes, within an entry's queue, that it must keep to if it starts now.
// They are made for the occasion, since few entries are within the limits beside an earlier one that is not.
func (l *limitReservations) nodesKeptFrom(g *entry) (kept []*reservation) {
	if g.Replacement || !g.inLine() || !g.Queue.HasLimits() {
		return nil
	}
	reservations := l.of(g.Queue)
	for i := range reservations.ahead(l.order, g) {
		reserved := &reservations.all[i]
		if !reserved.gang.set.isSkipped || !reserved.gang.request.NodeSets().All.Overlaps(g.request.NodeSets().All) {
			continue
		}
		l.plan(g.Queue, reservations)
		if g.endsBy(l.now, reserved.due.at) {
			continue
		}
		kept = append(kept, &reservation{
			head:          reserved.gang,
			ahead:         slices.Concat(l.headsAheadOf(reserved.gang), kept),
			serial:        l.reservations.serials + 1 + len(kept),
			isWithinQueue: true,
			notBefore:     reserved.due,
		})
	}
	return kept
}

// isHeldBackWithinQueue reports whether this round has kept an entry from nodes that are reserved only within its queue.
// As a head, it would keep other queues from them.
func (r *round) isHeldBackWithinQueue(g *entry) bool {
	if g.obstacle.round != r.rounds || g.obstacle.reason != events.ReasonRoomReserved {
		return false
	}
	return slices.ContainsFunc(g.obstacle.reservedFor, func(other *entry) bool { return other.inLine() && other.set.isSkipped })
}
