package check

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

const (
	// slow is the most that a step may take on a busy host, once the last fault is settle ago.
	slow   = 30 * time.Second
	settle = 3 * time.Minute
)

// overdue reports whether what was called for at from came too late at to, with no fault to excuse it.
func (w *world) overdue(from, to time.Time) bool {
	return to.Sub(from) > slow && !w.faultBetween(from.Add(-settle), to)
}

// unheeded reports whether a member that was to stop from then on outlasted the drain, or was overdue.
func (w *world) unheeded(from time.Time, r *history.Run) bool {
	return from.Before(w.Ended) && alive(r) || w.overdue(from, w.end(r))
}

// checkCancels wants a stored cancel to stop the gang. One that races with the gang's own end may lose.
func checkCancels(w *world, f *Finding, g *gang, a *attempt) {
	stopping := a.first(events.Stopping)
	if f.saw("attempts stopped by a cancel", stopping != nil && stopping.Event.Gang.Reason == events.ReasonCancelled) &&
		a.closed != nil && a.closed.Event.Kind != events.Cancelled {
		f.breach(g.id, "it began to stop for a cancel at %s, but was then %s", stopping.Event.Time, a.closed.Event.Kind)
	}
	for _, c := range g.cancels {
		if i := slices.IndexFunc(a.runs, func(r *history.Run) bool { return !c.AckedAt.IsZero() && w.unheeded(c.AckedAt, r) }); i >= 0 {
			f.breach(g.id, "its cancel was stored by %s, but rank %d ran on until %s", c.AckedAt, a.runs[i].Rank, w.end(a.runs[i]))
		}
	}
}

// checkTimeLimit wants it set when the attempt runs, and then kept. A member that ends just past it may beat the stop.
func checkTimeLimit(w *world, f *Finding, g *gang, a *attempt) {
	limit := g.asked.TimeLimit
	if limit == 0 || a.running == nil {
		return
	}
	due, set := a.running.Event.Time.Add(limit), a.running.Event.Gang.Deadline
	for _, r := range a.runs {
		role := g.asked.Role(r.Rank)
		switch {
		case !f.saw("members due to outrun a time limit", role != nil && role.Duration > limit):
		case set.IsZero() || set.After(due):
			f.breach(g.id, "attempt %d began to run with no deadline for its time limit of %s", a.number, limit)
			return
		case w.unheeded(due, r):
			f.breach(g.id, "rank %d of attempt %d ran for %s, past the time limit of %s", r.Rank, a.number, w.end(r).Sub(r.Start), limit)
		}
	}
}

// checkFailurePolicy wants the very next event after the news of a needed member's failure to stop the gang.
func checkFailurePolicy(w *world, f *Finding, g *gang, a *attempt) {
	if g.asked.OnMemberFailure == "continue" || a.running == nil {
		return
	}
	failed := func(m events.Member) bool { return m.State == events.MemberFailed && m.Rank < g.asked.Min() }
	news := slices.IndexFunc(a.events, func(e *history.Event) bool {
		return e.Event.Kind == events.Members && e.Event.Sequence > a.running.Event.Sequence && slices.ContainsFunc(e.Event.Gang.Members, failed)
	})
	stops := func(e *history.Event) bool {
		return e == a.closed || e.Event.Kind == events.Stopping || e.Event.Kind == events.Preempting
	}
	if f.saw("failures that must stop a gang", news >= 0) && !slices.ContainsFunc(a.events[:min(news+2, len(a.events))], stops) {
		f.breach(g.id, "a needed member's failure was known at %s, and the policy is %s, but attempt %d went on", a.events[news].Event.Time, g.asked.OnMemberFailure, a.number)
	}
	for _, crashed := range a.runs {
		if g.needs(crashed) && crashed.How == history.Exited && crashed.ExitCode != 0 &&
			slices.ContainsFunc(a.runs, func(r *history.Run) bool { return w.unheeded(crashed.End, r) }) {
			f.breach(g.id, "the needed rank %d failed at %s, and the policy is %s, but others of attempt %d ran on", crashed.Rank, crashed.End, g.asked.OnMemberFailure, a.number)
		}
	}
}
