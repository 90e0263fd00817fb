package check

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// controlPlaneCanDie: no member dies or is lost with it, and it makes Muster
// pass over no time limit or failure, and miscount no restart.
func controlPlaneCanDie(w *world, f *Finding) {
	f.Saw["faults"], f.Saw["node losses"] = len(w.Faults), len(w.Losses)
	// These are long enough for an owner to be missed.
	lasting := slices.DeleteFunc(slices.Clone(w.Faults), func(f history.Fault) bool { return f.Kind == history.LoseNodes || f.Ended.Sub(f.Began) < time.Second })
	for g, a := range w.attempts {
		checkTimeLimit(w, f, g, a)
		checkFailurePolicy(w, f, g, a)
		checkSuccess(f, g, a)
		for _, r := range a.runs {
			struck := f.saw("members alive during a fault", w.faultBetween(r.Start, w.end(r)))
			f.saw("real processes alive during a fault", struck && w.local(r))
			spans := slices.ContainsFunc(lasting, func(f history.Fault) bool { return r.Start.Before(f.Began) && w.end(r).After(f.Ended) })
			f.saw("simulated members that spanned a whole fault", spans && !w.local(r))
			f.saw("real processes that spanned a whole fault", spans && w.local(r))
			f.saw("members lost with a node", r.How == history.Lost)
			if role := g.asked.Role(r.Rank); role != nil && !alive(r) && !explained(w, r, role) {
				f.breach(g.id, "rank %d of attempt %d, due to exit with %d after %s, ended at %s after %s (%s, code %d), and nothing explains it",
					r.Rank, a.number, role.ExitCode, role.Duration, r.End, r.End.Sub(r.Start), r.How, r.ExitCode)
			}
		}
	}
	for _, g := range w.gangs {
		if g.asked != nil {
			checkRestarts(f, g)
		}
	}
}

// explained leaves it to [noHarm] to ask why a member was stopped.
func explained(w *world, r *history.Run, role *history.Role) bool {
	switch r.How {
	case history.Exited:
		return r.ExitCode == role.ExitCode && r.End.Sub(r.Start) >= role.Duration
	case history.Stopped, history.TimedOut:
		return true
	case history.Lost:
		return slices.ContainsFunc(w.Losses, func(l history.Loss) bool {
			return l.Cluster == r.Cluster && l.Node == r.Node && overlap(l.Began, l.Ended, r.End, r.End)
		})
	}
	return false
}

// checkSuccess wants no attempt called a success whose needed members did not all succeed.
func checkSuccess(f *Finding, g *gang, a *attempt) {
	if a.closed == nil || a.closed.Event.Kind != events.Succeeded {
		return
	}
	at := a.closed.Event.Time
	for _, r := range a.runs {
		if g.needs(r) && !alive(r) && (!g.exited(r, at) || g.asked.Role(r.Rank).ExitCode != 0) {
			f.breach(g.id, "attempt %d succeeded at %s, but the needed rank %d did not succeed", a.number, at, r.Rank)
		}
	}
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
