package check

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// controlPlaneCanDie: whatever ends a member or an attempt has a cause in the history,
// and a fault of the control plane is never one. Nor is a time limit or a failure ever passed over.
func controlPlaneCanDie(w *world, f *Finding) {
	f.Saw["faults"], f.Saw["node losses"] = len(w.Faults), len(w.Losses)
	// These are long enough for an owner to be missed.
	lasting := slices.DeleteFunc(slices.Clone(w.Faults), func(f history.Fault) bool { return f.Kind == history.LoseNodes || f.Ended.Sub(f.Began) < time.Second })
	for g, a := range w.attempts {
		checkTimeLimit(w, f, g, a)
		checkFailurePolicy(w, f, g, a)
		for _, r := range a.runs {
			struck := f.saw("members alive during a fault", w.faultBetween(r.Start, w.end(r)))
			f.saw("real processes alive during a fault", struck && w.local(r))
			spans := slices.ContainsFunc(lasting, func(f history.Fault) bool { return r.Start.Before(f.Began) && w.end(r).After(f.Ended) })
			f.saw("simulated members that spanned a whole fault", spans && !w.local(r))
			f.saw("real processes that spanned a whole fault", spans && w.local(r))
			f.saw("members lost with a node", r.How == history.Lost)
			if role := g.asked.Role(r.Rank); role != nil && !alive(r) && !explained(w, g, a, r, role) {
				f.breach(g.id, "rank %d of attempt %d, due to exit with %d after %s, ended at %s after %s (%s, code %d), and nothing explains it",
					r.Rank, a.number, role.ExitCode, role.Duration, r.End, r.End.Sub(r.Start), r.How, r.ExitCode)
			}
		}
		for _, e := range a.events {
			if e != a.closed && e.Event.Kind != events.Stopping {
				continue
			}
			f.saw("stops and outcomes", true)
			if lacking := lackingCause(w, g, a, e.Event); lacking != "" {
				f.breach(g.id, "attempt %d was %s at %s (%s: %s), but %s", a.number, e.Event.Kind, e.Event.Time, e.Event.Gang.Reason, e.Event.Gang.Message, lacking)
			}
		}
	}
	for _, g := range w.gangs {
		if g.asked != nil {
			checkRestarts(f, g)
		}
	}
}

// explained leaves it to others to ask why a member was told to stop.
func explained(w *world, g *gang, a *attempt, r *history.Run, role *history.Role) bool {
	switch r.How {
	case history.Exited:
		return r.ExitCode == role.ExitCode && r.End.Sub(r.Start) >= role.Duration
	case history.Stopped:
		return by(a.first(events.Stopping, events.Preempting), r.End)
	case history.TimedOut:
		return g.asked.TimeLimit > 0 && r.End.Sub(r.Start) >= g.asked.TimeLimit
	case history.Lost:
		return slices.ContainsFunc(w.Losses, func(l history.Loss) bool {
			return l.Cluster == r.Cluster && l.Node == r.Node && overlap(l.Began, l.Ended, r.End, r.End)
		})
	}
	return false
}

// lackingCause says what the history lacks to bear out the event's reason, or nothing.
func lackingCause(w *world, g *gang, a *attempt, e events.Event) string {
	unless := func(holds bool, lacking string) string {
		if holds {
			return ""
		}
		return lacking
	}
	some := func(match func(*history.Run) bool) bool { return slices.ContainsFunc(a.runs, match) }
	switch reason := e.Gang.Reason; {
	case e.Kind == events.Succeeded:
		return unless(!some(func(r *history.Run) bool {
			return g.needs(r) && !alive(r) && (!g.exited(r, e.Time) || g.asked.Role(r.Rank).ExitCode != 0)
		}), "a needed member did not succeed")
	case reason == events.ReasonCancelled || e.Kind == events.Cancelled:
		return unless(slices.ContainsFunc(g.cancels, func(c history.Cancel) bool { return !c.SentAt.After(e.Time) }), "nobody had cancelled it")
	case reason == events.ReasonPreempted:
		return "" // the third invariant's
	case reason == events.ReasonMemberFailed && e.Kind == events.Stopping && g.asked.OnMemberFailure == "continue":
		return "its policy is to continue"
	case reason == events.ReasonMemberFailed:
		return unless(some(func(r *history.Run) bool {
			return g.needs(r) && !w.end(r).After(e.Time) && g.exited(r, e.Time) && g.asked.Role(r.Rank).ExitCode != 0
		}), "no needed member had failed")
	case reason == events.ReasonMemberLost:
		return unless(some(func(r *history.Run) bool { return g.needs(r) && r.How == history.Lost && !r.End.After(e.Time) }), "no needed member had been lost")
	// A deadline that comes before the news of the members' ends is harmless if it stops nobody and decides nothing.
	case reason == events.ReasonTimeLimitExceeded && e.Kind == events.Stopping && a.closed != nil && a.closed.Event.Gang.Reason != reason:
		return unless(g.asked.TimeLimit > 0 && by(a.running, e.Time.Add(-g.asked.TimeLimit)) &&
			!some(func(r *history.Run) bool { return r.How == history.Stopped && !r.End.Before(e.Time) }), "its time was not up, or members were stopped for nothing")
	case reason == events.ReasonTimeLimitExceeded:
		limit := g.asked.TimeLimit
		return unless(limit > 0 && some(func(r *history.Run) bool {
			return g.asked.Role(r.Rank) != nil && g.asked.Role(r.Rank).Duration > limit && !r.Start.Add(limit).After(e.Time)
		}), "no member ran for that long")
	case reason == events.ReasonStartTimeout:
		return unless(a.running == nil && by(a.placed, e.Time.Add(-w.Setup.StartTimeout)), "its start had not taken that long")
	case reason == events.ReasonAssemblyTimeout:
		return unless(by(g.story[0], e.Time.Add(-w.Setup.AssemblyTimeout)) && !w.completeBy(g, g.story[0].Event.Time.Add(w.Setup.AssemblyTimeout)),
			"its time was not up, or all its members were stored in time")
	}
	return "nothing in the history could cause that"
}

// exited reports whether the member ran to its own end. A stop or a loss is dated before it is
// written, so a member that was due to exit by t may have been seen to do either.
func (g *gang) exited(r *history.Run, t time.Time) bool {
	return r.How == history.Exited || r.How != history.TimedOut && !r.Start.Add(g.asked.Role(r.Rank).Duration).After(t)
}

// completeBy reports whether every piece was stored by the deadline, and none had gone to an earlier gang of the name.
func (w *world) completeBy(g *gang, deadline time.Time) bool {
	members, counted := 0, map[string]bool{}
	for _, s := range w.files[g.asked.Name] {
		v := w.verdict(s)
		if v == nil || len(v.Gangs) == 0 || counted[s.Key] || s.AckedAt.After(deadline) {
			continue
		}
		if to := w.byID[v.Gangs[0].ID]; to == nil || len(to.story) == 0 || !to.story[0].Event.Time.Before(g.story[0].Event.Time) {
			counted[s.Key], members = true, members+s.Brings
		}
	}
	return members >= g.asked.Size()
}

// checkRestarts wants a gang to have exactly the restarts that it asked for, so a crash neither spends nor grants one.
func checkRestarts(f *Finding, g *gang) {
	left := 0
	if g.asked.OnMemberFailure == "restart-gang" {
		left = g.asked.MaxRestarts
	}
	for _, a := range g.attempts {
		if a.closed == nil {
			continue
		}
		e := a.closed.Event
		if !slices.Contains([]events.Reason{events.ReasonMemberFailed, events.ReasonMemberLost, events.ReasonStartTimeout}, e.Gang.Reason) {
			continue
		}
		if f.saw("restarts", e.Kind == events.Requeued) != (left > 0) {
			f.breach(g.id, "attempt %d was %s for %s, with %d restarts left", a.number, e.Kind, e.Gang.Reason, max(left, 0))
		}
		left--
	}
}
