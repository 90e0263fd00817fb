package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// feasibility finds the entries that could not start even on the empty pool, and those that are stranded.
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
	// What fits now would fit on the empty pool too. Asking that first saves building an index for the empty pool.
	if !request.IsKnownFeasible() && !f.fitsNow(set) && request.Infeasibility() != "" {
		return request.Infeasibility()
	}
	if !set.replacement && !set.queue.WithinLimits(nil, request.MinAmounts()) {
		return events.ReasonExceedsQueueLimit
	}
	return ""
}

// beginRound follows a change to the nodes or the settings. It checks the infeasible sets at once, since a round
// skips them, and leaves the others for checkAll.
func (f feasibility) beginRound() {
	l := f.line
	if l.checkedAt == f.revision() {
		return
	}
	l.checkedAt = f.revision()
	var infeasible []*equivalenceSet
	l.unchecked = l.unchecked[:0]
	for _, set := range l.sets {
		if set.infeasible != "" {
			infeasible = append(infeasible, set)
		} else {
			l.unchecked = append(l.unchecked, set)
		}
	}
	f.check(infeasible)
}

// checkAll must come before any decision that depends on what the queues want. A round puts it off
// until some entry fails to start, because an entry that starts needs no check.
func (f feasibility) checkAll() {
	f.check(f.line.unchecked)
	f.line.unchecked = slices.Delete(f.line.unchecked, 0, len(f.line.unchecked))
}

func (f feasibility) check(sets []*equivalenceSet) {
	var changed []*entry
	for _, set := range sets {
		if set.isEmpty() {
			continue
		}
		reason := f.infeasibility(set)
		set.checkedAt = f.revision()
		if reason != set.infeasible {
			f.line.setInfeasible(set, reason)
			changed = append(changed, set.inOrder.entries...)
		}
	}
	slices.SortFunc(changed, compareInQueue)
	f.staleReasons.add(changed...)
}

// strandedKey has all that isStranded depends on.
type strandedKey struct {
	gang                            *entry
	permanentRevision, poolRevision int
	// holdersRevision is set only for a replacement, which depends on the members of its gang.
	holdersRevision int
}

// isStranded reports whether an entry in line would not fit however long it waited. The cause may be occupants,
// long-running gangs that it may not preempt, a Pod that its affinity lacks, or the gang that it completes.
// A reservation for such an entry would keep room idle for ever.
func (f feasibility) isStranded(g *entry) bool {
	nothingStays := f.pool.OccupiedNodes() == 0 && len(f.holders.longRunning()) == 0 && !g.Replacement
	if nothingStays && f.pool.RuleCount() == 0 {
		return false
	}
	key := strandedKey{gang: g, permanentRevision: f.holders.permanent().Revision(), poolRevision: f.pool.ReleaseRevision()}
	if g.Replacement {
		key.holdersRevision = f.holders.revision()
	}
	return g.set.stranded.get(key, func() bool { return !f.fitsEventually(g) })
}

func (f feasibility) fitsEventually(g *entry) (fits bool) {
	capacity := f.holders.permanent()
	capacity.Try(func() {
		if g.Replacement && !g.wholeGang().isPermanent() {
			capacity.Book(g.wholeGang().members)
		}
		fits = capacity.Fits(g.request)
		if fits {
			return
		}
		preemptible := f.longRunningMembersThatYieldTo(g.asPreemptor())
		capacity.Release(preemptible)
		fits = len(preemptible) > 0 && capacity.Fits(g.request)
	})
	return fits
}

func (f feasibility) longRunningMembersThatYieldTo(p share.Preemptor) (members []fit.Member) {
	for key, alike := range f.holders.possibleVictims {
		yield := yieldOf(key.Holder, p)
		if !key.isLongRunning || yield == yieldsNothing {
			continue
		}
		for holder := range alike {
			members = append(members, yield.of(holder.members)...)
		}
	}
	return members
}
