package check

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// lag is how long after its return a node may still be missed.
const lag = 10 * time.Second

// wholePreemption: preempting a needed member stops the gang, and is done only for a preemptor that gets the room.
func wholePreemption(w *world, f *Finding) {
	for g, a := range w.attempts {
		preemptions := a.preemptions()
		for _, e := range preemptions {
			checkPreemptor(w, f, g, a, e)
		}
		if len(preemptions) > 0 {
			checkVictim(w, f, g, a)
		}
		checkClaims(w, f, g, a)
	}
}

// preemptions are the events that tell of one. A gang whose members had all ended is closed with no preempting event.
func (a *attempt) preemptions() (told []*history.Event) {
	for _, e := range a.events {
		if e.Event.Kind == events.Preempting {
			told = append(told, e)
		}
	}
	if len(told) == 0 && a.closedFor(events.ReasonPreempted) {
		return []*history.Event{a.closed}
	}
	return told
}

func (a *attempt) closedFor(reason events.Reason) bool {
	return a.closed != nil && a.closed.Event.Gang.Reason == reason
}

// firstHit is the first needed member to be stopped with nothing but a preemption to account for it, or nil.
func (g *gang) firstHit(a *attempt) (hit *history.Run) {
	for _, r := range a.runs {
		if g.needs(r) && r.How == history.Stopped && by(a.first(events.Preempting), r.End) && !by(a.first(events.Stopping), r.End) && (hit == nil || r.End.Before(hit.End)) {
			hit = r
		}
	}
	return hit
}

func (g *gang) preemptedWhole(a *attempt) bool {
	return g.firstHit(a) != nil || a.closedFor(events.ReasonPreempted)
}

func checkVictim(w *world, f *Finding, g *gang, a *attempt) {
	var kind events.Kind
	var reason events.Reason
	if a.closed != nil {
		kind, reason = a.closed.Event.Kind, a.closed.Event.Gang.Reason
	}
	hit, whole := g.firstHit(a), g.preemptedWhole(a)
	f.saw("victims requeued", whole && kind == events.Requeued)
	f.saw("victims failed", whole && kind == events.Failed)
	f.saw("victims that lost only extras", !whole && g.asked.Size() > g.asked.Min())
	// Members that were due to exit as they were stopped may have been seen to succeed.
	finished := hit != nil && kind == events.Succeeded && g.exited(hit, a.closed.Event.Time)
	if hit != nil && a.closed != nil && !finished && kind != events.Cancelled && reason != events.ReasonPreempted {
		f.breach(g.id, "the needed rank %d was preempted at %s, but attempt %d went on, to end as %s %s", hit.Rank, hit.End, a.number, kind, reason)
	}
	for _, r := range a.runs {
		if hit == nil || !w.end(r).After(hit.End) {
			continue
		}
		// A simulated cluster stops its members in one step. Another cluster's owner may be slower, or dead.
		if r.Cluster == hit.Cluster && !w.local(r) || w.unheeded(hit.End, r) {
			f.breach(g.id, "the needed rank %d of attempt %d was preempted at %s, but rank %d ran on until %s", hit.Rank, a.number, hit.End, r.Rank, w.end(r))
		}
	}
}

// checkPreemptor allows that the preemptor is placed, or gone, before its victim hears: other room may have come free.
func checkPreemptor(w *world, f *Finding, victim *gang, held *attempt, e *history.Event) {
	f.saw("preemptions", true)
	id, at := e.Event.Gang.PreemptedBy, e.Event.Time
	g := w.byID[id]
	switch {
	case g == nil || g.asked == nil || g == victim:
		f.breach(victim.id, "it was preempted at %s for %q, which is no other gang", at, id)
	case g.asked.Pool != victim.asked.Pool:
		f.breach(victim.id, "it was preempted in the pool %s for %s, of the pool %s", victim.asked.Pool, id, g.asked.Pool)
	case !slices.ContainsFunc(g.attempts, func(a *attempt) bool { return inLineDuring(a, held, e) }):
		f.breach(victim.id, "it was preempted at %s for %s, which was not in line at any time since the victim was", at, id)
	case !slices.ContainsFunc(g.attempts, func(a *attempt) bool { return inLineDuring(a, held, e) && w.tookRoom(g, a, e.Event.Time) }):
		f.breach(victim.id, "it was preempted at %s for %s, which had no claim or placement near that time", at, id)
	case f.saw("preemptions whose preemptor was placed", slices.ContainsFunc(g.attempts, func(a *attempt) bool { return a.placed != nil })):
	case g.final == nil && !w.lossBetween(g.asked.Pool, at.Add(-lag), w.Ended):
		f.breach(victim.id, "it was preempted at %s for %s, which was never placed, and has not ended", at, id)
	}
}

// inLineDuring reports whether an attempt was in line at some time between the victim's joining the line and the event,
// and had not run to its end before the victim held any room. The scheduler hears late of the end of a gang that
// is in line, and may preempt for it until then.
func inLineDuring(a, victim *attempt, e *history.Event) bool {
	over := a.placed != nil && victim.placed != nil && by(a.closed, victim.placed.Event.Time)
	return by(a.first(events.Queued), e.Event.Time) && !by(a.placed, victim.events[0].Event.Time) && !over
}

// tookRoom reports whether an attempt had a claim or a placement near a preemption, or a cause to have neither.
func (w *world) tookRoom(g *gang, a *attempt, at time.Time) bool {
	if a.placed != nil && w.overdue(a.placed.Event.Time, at) {
		return false
	}
	i := slices.IndexFunc(a.events, func(e *history.Event) bool {
		return e == a.placed || e.Event.Gang.Reason == events.ReasonAwaitingVictims || e.Event.Kind == events.Cancelled
	})
	if i < 0 {
		return w.lossBetween(g.asked.Pool, at.Add(-lag), w.Ended)
	}
	took := a.events[i].Event.Time
	return !w.overdue(at, took) || w.lossBetween(g.asked.Pool, at.Add(-lag), took)
}

// checkClaims follows a preemptor. Once its room is held it waits for nothing else, unless a node is
// lost, or it is itself preemptible, and so may lose its room in the very round that places it.
func checkClaims(w *world, f *Finding, g *gang, a *attempt) {
	var claim *history.Event
	for _, e := range a.events {
		switch {
		case e.Event.Kind != events.Unschedulable:
		case f.saw("claims", e.Event.Gang.Reason == events.ReasonAwaitingVictims):
			claim = e
		case claim != nil:
			from, to := claim.Event.Time.Add(-lag), e.Event.Time
			if !f.saw("claims lost for a cause", w.lossBetween(g.asked.Pool, from, to) || w.Setup.Classes[g.asked.Class].Preemptible) {
				f.breach(g.id, "it had preempted others by %s, but at %s waited for %s, though no node was lost", claim.Event.Time, to, e.Event.Gang.Reason)
			}
			claim = nil
		}
	}
}
