package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// feasibility finds the entries that could not start even on the empty pool, and those that would wait for good.
type feasibility struct{ *state }

// revision rises with every change that can make an entry feasible or infeasible.
func (f feasibility) revision() int { return f.pool.NodeRevision() + f.queues.SettingsRevision() }

// infeasibility is why the entries of a set can never start, or "" if they can. It changes nothing.
func (f feasibility) infeasibility(set *equivalenceSet) events.Reason {
	if set.checkedAt == f.revision() {
		return set.infeasible
	}
	request := set.request
	if needs := request.BlockingNeeds(); needs != nil {
		return gang.Obstacle(needs).Reason
	}
	// What fits now would fit on the empty pool too, even if a bounded search finds no way there.
	if request.Infeasibility() != "" && !f.holders.present.Fits(request) {
		return request.Infeasibility()
	}
	if !set.replacement && !set.queue.WithinLimits(nil, request.MinAmounts()) {
		return events.ReasonExceedsQueueLimit
	}
	return ""
}

// checkAll gives the new sets their sections, or finds them infeasible. After a change to the nodes or the settings, it does so for all.
func (f feasibility) checkAll() {
	l := f.line
	unchecked := l.unchecked
	if l.checkedAt != f.revision() {
		l.checkedAt = f.revision()
		unchecked = l.sets
	}
	var changed []*entry
	moved := moves{}
	for _, set := range unchecked {
		if set.isEmpty() {
			continue
		}
		reason := f.infeasibility(set)
		set.checkedAt = f.revision()
		if reason != set.infeasible {
			l.setInfeasible(set, reason)
			changed = append(changed, set.inOrder.entries...)
		}
		if set.lane != nil {
			moved.add(set.section().nodes, set.request.NodeSets())
		}
		if reason == "" {
			l.joinLane(set)
		}
	}
	l.unchecked = slices.Delete(l.unchecked, 0, len(l.unchecked))
	if len(moved) > 0 {
		f.protections.followMoves(moved)
		l.dropEmpty() // or the protections would go on noting costs on nodes that nobody waits for
	}
	slices.SortFunc(changed, compareByArrival)
	f.staleReasons.add(changed...)
	f.reservations.drop(func(g *entry) bool { return g.set.lane == nil })
}

// waitsForGoodKey has all that waitsForGood depends on.
type waitsForGoodKey struct {
	gang                            *entry
	permanentRevision, poolRevision int
	// holdersRevision is set only for an entry that depends on the holders that it would run with.
	holdersRevision int
}

// waitsForGood reports whether an entry in line would not fit however long it waited. The cause may be occupants,
// long-running gangs that it may not preempt, a Pod that its affinity lacks, or the gangs that it would run with.
// A reservation for such an entry would keep room idle for ever.
func (f feasibility) waitsForGood(g *entry) bool {
	staying := f.mustRunBeside(g)
	nothingStays := f.pool.OccupiedNodes() == 0 && len(f.holders.longRunning) == 0 && len(staying) == 0
	if nothingStays && f.pool.RuleCount() == 0 {
		return false
	}
	key := waitsForGoodKey{gang: g, permanentRevision: f.holders.permanent().Revision(), poolRevision: f.pool.ReleaseRevision()}
	if len(staying) > 0 {
		key.holdersRevision = f.holders.revision()
	}
	return g.set.waitsForGood.get(key, func() bool { return !f.fitsEventually(g, staying) })
}

// mustRunBeside lists the holders whose end an entry cannot wait for, because it is meant to run with them.
// A Pod that takes over from a member that has succeeded is not: it may need the room of the next to succeed.
func (f feasibility) mustRunBeside(g *entry) []*entry {
	if g.joining != nil && !g.Replacement && !g.isExtra() {
		return nil
	}
	return f.holders.composites.runningWith(g)
}

func (f feasibility) fitsEventually(g *entry, staying []*entry) (fits bool) {
	capacity := f.holders.permanent()
	capacity.Try(func() {
		for _, holder := range staying {
			if !holder.isPermanent() && !holder.isStopping() {
				capacity.Book(holder.members)
			}
		}
		fits = g.set.results.eventually.Fits(capacity, g.request)
		if fits {
			return
		}
		preemptible := f.longRunningMembersThatYieldTo(g)
		capacity.Release(preemptible)
		fits = len(preemptible) > 0 && g.set.results.eventually.Fits(capacity, g.request)
	})
	return fits
}

func (f feasibility) longRunningMembersThatYieldTo(g *entry) (members []fit.Member) {
	for key, group := range f.holders.possibleVictims {
		yield := yieldOf(key, g.asPreemptor())
		if !key.LongRunning || yield == yieldsNothing {
			continue
		}
		for holder := range group.gangs {
			if !g.wasDisplacedBy(holder) && holder != g.wholeGang() {
				members = append(members, yield.of(holder.members)...)
			}
		}
	}
	return members
}
