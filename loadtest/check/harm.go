package check

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// noHarm: whatever Muster stops, ends or requeues has a cause that its owner or the operator chose, and
// that the history bears out. A fault of the control plane is never one. Work that succeeded is recorded so.
func noHarm(w *world, f *Finding) {
	for g, a := range w.attempts {
		for _, r := range a.runs {
			checkStoppedMember(f, g, a, r)
		}
		for _, e := range a.events {
			if e.Event.Kind != events.Stopping && (e != a.closed || e.Event.Kind == events.Succeeded) {
				continue
			}
			f.saw("stops and failures", true)
			if lacking := lackingCause(w, g, a, e.Event); lacking != "" {
				f.breach(g.id, "attempt %d was %s at %s (%s: %s), but %s", a.number, e.Event.Kind, e.Event.Time, e.Event.Gang.Reason, e.Event.Gang.Message, lacking)
			}
		}
		checkPreemptionPolicy(w, f, g, a)
		checkSuccessIsRecorded(w, f, g, a)
	}
}

// checkStoppedMember wants an event that announced the stop. The event's own cause is checked apart.
func checkStoppedMember(f *Finding, g *gang, a *attempt, r *history.Run) {
	ran := r.End.Sub(r.Start)
	switch {
	case r.How == history.Stopped && !by(a.first(events.Stopping, events.Preempting), r.End):
		f.breach(g.id, "rank %d of attempt %d was stopped at %s, when its gang was neither stopping nor preempted", r.Rank, a.number, r.End)
	case r.How == history.TimedOut && (g.asked.TimeLimit == 0 || ran < g.asked.TimeLimit):
		f.breach(g.id, "rank %d of attempt %d was timed out after %s, but its time limit is %s", r.Rank, a.number, ran, g.asked.TimeLimit)
	}
}

// checkPreemptionPolicy leaves it to [wholePreemption] whether the preemptor exists, and got the room.
func checkPreemptionPolicy(w *world, f *Finding, g *gang, a *attempt) {
	preemptions := a.preemptions()
	if len(preemptions) == 0 {
		return
	}
	whole := g.preemptedWhole(a)
	if !w.Setup.Classes[g.asked.Class].Preemptible && (whole || g.asked.Size() == g.asked.Min()) {
		f.breach(g.id, "attempt %d had needed members preempted, but the class %s is not preemptible", a.number, g.asked.Class)
	}
	if a.closedFor(events.ReasonPreempted) && (a.closed.Event.Kind == events.Requeued) != (g.asked.OnPreemption == "requeue") {
		f.breach(g.id, "attempt %d was preempted and %s, but its policy is %s", a.number, a.closed.Event.Kind, g.asked.OnPreemption)
	}
	for _, e := range preemptions {
		preemptor := w.byID[e.Event.Gang.PreemptedBy]
		if preemptor == nil || preemptor.asked == nil {
			continue
		}
		theirs, ours := w.Setup.Classes[preemptor.asked.Class].Value, w.Setup.Classes[g.asked.Class].Value
		if !f.saw("preemptions whose classes were compared", theirs != nil && ours != nil) {
			continue
		}
		forShare := *theirs == *ours && preemptor.queue() != g.queue()
		if *theirs <= *ours && !forShare && !mayHaveBorrowed(a, preemptor) {
			f.breach(g.id, "it was preempted at %s for %s, whose class %s does not outrank %s, and which had lent it no room",
				e.Event.Time, preemptor.id, preemptor.asked.Class, g.asked.Class)
		}
	}
}

func (g *gang) queue() string { return g.story[0].Event.Gang.Queue }

// mayHaveBorrowed reports whether an attempt was placed when the lender had joined the line.
// Events do not show whose reserved room an attempt has.
func mayHaveBorrowed(a *attempt, lender *gang) bool {
	return a.placed != nil && slices.ContainsFunc(lender.attempts, func(theirs *attempt) bool {
		return by(theirs.first(events.Queued), a.placed.Event.Time)
	})
}

// checkSuccessIsRecorded allows for a cancel, which the owner chose, and for a preemption of a gang that was not yet called running.
func checkSuccessIsRecorded(w *world, f *Finding, g *gang, a *attempt) {
	if a.closed == nil || !f.saw("attempts whose members succeeded in time", g.succeededInTime(a)) {
		return
	}
	e := a.closed.Event
	if e.Kind == events.Succeeded || e.Kind == events.Cancelled {
		return
	}
	// A process notes its end a little before it exits, and may be stopped in between.
	if e.Gang.Reason == events.ReasonPreempted && (a.running == nil || slices.ContainsFunc(a.runs, w.local)) {
		return
	}
	f.breach(g.id, "every needed member of attempt %d succeeded in time, but it was %s (%s: %s)", a.number, e.Kind, e.Gang.Reason, e.Gang.Message)
}

// succeededInTime reports whether every member exited by itself within the time limit, and the needed ones with 0.
func (g *gang) succeededInTime(a *attempt) bool {
	succeeded := map[int]bool{}
	for _, r := range a.runs {
		if r.How != history.Exited || g.limitPassed(a, r.End) {
			return false
		}
		if g.needs(r) && r.ExitCode == 0 {
			succeeded[r.Rank] = true
		}
	}
	return len(succeeded) == g.asked.Min()
}

// limitPassed counts from the start of the last needed member.
func (g *gang) limitPassed(a *attempt, at time.Time) bool {
	early := func(r *history.Run) bool { return g.needs(r) && at.Sub(r.Start) < g.asked.TimeLimit }
	return g.asked.TimeLimit > 0 && !slices.ContainsFunc(a.runs, early)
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
	case reason == events.ReasonCancelled || e.Kind == events.Cancelled:
		return unless(slices.ContainsFunc(g.cancels, func(c history.Cancel) bool { return !c.SentAt.After(e.Time) }), "nobody had cancelled it")
	case reason == events.ReasonPreempted:
		return "" // see checkPreemptionPolicy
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
		return unless(g.limitPassed(a, e.Time) &&
			!some(func(r *history.Run) bool { return r.How == history.Stopped && !r.End.Before(e.Time) }), "its time was not up, or members were stopped for nothing")
	case reason == events.ReasonTimeLimitExceeded:
		return unless(g.limitPassed(a, e.Time) && some(func(r *history.Run) bool {
			return g.asked.Role(r.Rank) != nil && g.asked.Role(r.Rank).Duration > g.asked.TimeLimit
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
