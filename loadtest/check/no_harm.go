package check

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// checkNoHarm checks that Muster stops, ends or requeues work only for a cause that the owner or the operator
// chose, and that the history confirms. A fault of the control plane is never such a cause. It also checks
// that work which succeeded is recorded as a success.
func (c *checker) checkNoHarm() {
	for _, attempt := range c.attempts {
		for _, run := range attempt.runs {
			c.checkStoppedMember(attempt, run)
		}
		for _, stored := range attempt.events {
			closesUnsuccessfully := stored == attempt.closing && stored.Event.Kind != events.Succeeded
			if stored.Event.Kind == events.Stopping || closesUnsuccessfully {
				c.checkStopHasCause(attempt, stored.Event)
			}
		}
		c.checkPreemptionPolicy(attempt)
		c.checkSuccessIsRecorded(attempt)
	}
	c.checkJobsUnharmed()
}

// checkStoppedMember checks that an event announced a member's stop, and that a member was not timed out early.
// The cause of that event is for checkStopHasCause to check.
func (c *checker) checkStoppedMember(attempt *attemptHistory, run *history.Run) {
	gang := attempt.gang
	switch run.Ending {
	case history.Stopped:
		if !happenedBy(attempt.first(events.Stopping, events.Preempting), run.End) {
			c.violation(gang.id, "rank %d of attempt %d was stopped at %s, when its gang was neither stopping nor preempted",
				run.Rank, attempt.number, run.End)
		}
	case history.TimedOut:
		ranFor, limit := run.End.Sub(run.Start), gang.spec.TimeLimit
		if limit == 0 || ranFor < limit {
			c.violation(gang.id, "rank %d of attempt %d was timed out after %s, but its time limit is %s", run.Rank, attempt.number, ranFor, limit)
		}
	}
}

func (c *checker) checkStopHasCause(attempt *attemptHistory, stop events.Event) {
	c.count("stops and failures")
	if err := c.confirmCause(attempt, stop); err != nil {
		c.violation(attempt.gang.id, "attempt %d was %s at %s (%s: %s), but %s",
			attempt.number, stop.Kind, stop.Time, stop.Gang.Reason, stop.Gang.Message, err)
	}
}

// checkPreemptionPolicy checks that the victim could be preempted, and was then treated as its onPreemption says.
// Whether the preemptor exists, and got the room, is for checkWholePreemption to say.
func (c *checker) checkPreemptionPolicy(victim *attemptHistory) {
	preemptions := victim.preemptions()
	if len(preemptions) == 0 {
		return
	}
	gang := victim.gang
	if victim.lostNeededMembers() && !c.isPreemptible(gang) {
		c.violation(gang.id, "attempt %d had needed members preempted, but the class %s is not preemptible", victim.number, gang.spec.Class)
	}
	wantsRequeue := gang.spec.OnPreemption == history.Requeue
	if victim.closedFor(events.ReasonPreempted) && victim.closedAs(events.Requeued) != wantsRequeue {
		c.violation(gang.id, "attempt %d was preempted and %s, but its policy is %s",
			victim.number, victim.closing.Event.Kind, gang.spec.OnPreemption)
	}
	for _, preemption := range preemptions {
		c.checkRightToPreempt(victim, preemption.Event)
	}
}

func (a *attemptHistory) lostNeededMembers() bool {
	return a.wasPreemptedWhole() || !a.gang.spec.HasExtras()
}

// checkRightToPreempt allows four grounds: a higher class, fair share between two queues within one class,
// extras that give way within one class, or room that the preemptor had lent to the victim.
func (c *checker) checkRightToPreempt(victim *attemptHistory, preemption events.Event) {
	gang := victim.gang
	preemptor := c.gangsByID[preemption.Gang.PreemptedBy]
	if preemptor == nil || preemptor.spec == nil {
		return
	}
	preemptorPriority := c.Setup.Classes[preemptor.spec.Class].Value
	victimPriority := c.Setup.Classes[gang.spec.Class].Value
	bothKnown := preemptorPriority != nil && victimPriority != nil
	c.countIf("preemptions whose classes were compared", bothKnown)
	if !bothKnown {
		return
	}
	byPriority := *preemptorPriority > *victimPriority
	byFairShare := *preemptorPriority == *victimPriority && preemptor.queue() != gang.queue()
	tookOnlyExtras := *preemptorPriority == *victimPriority && (!victim.lostNeededMembers() || victim.wentOnAfter(preemption))
	if byPriority || byFairShare || tookOnlyExtras || victim.mayHaveBorrowedFrom(preemptor) {
		return
	}
	c.violation(gang.id, "it was preempted at %s for %s, whose class %s does not outrank %s, and which had lent it no room",
		preemption.Time, preemptor.id, preemptor.spec.Class, gang.spec.Class)
}

// wentOnAfter reports whether another gang preempted the attempt later, so that this preemption can have taken only extras.
func (a *attemptHistory) wentOnAfter(preemption events.Event) bool {
	preemptions := a.preemptions()
	last := preemptions[len(preemptions)-1].Event
	return a.gang.spec.HasExtras() && last.Gang.PreemptedBy != preemption.Gang.PreemptedBy
}

// mayHaveBorrowedFrom reports whether the attempt was placed after the lender had joined the line. The attempt
// may then have been backfilled into the lender's reservation. Events do not show whether it was.
func (a *attemptHistory) mayHaveBorrowedFrom(lender *gangHistory) bool {
	if a.placed == nil {
		return false
	}
	return slices.ContainsFunc(lender.attempts, func(lenderAttempt *attemptHistory) bool {
		return happenedBy(lenderAttempt.first(events.Queued), a.placed.Event.Time)
	})
}

// checkSuccessIsRecorded checks that an attempt whose members succeeded in time is closed as a success.
// It allows a cancel, which the owner chose, and a preemption that may have come just before a real member's exit.
func (c *checker) checkSuccessIsRecorded(attempt *attemptHistory) {
	if attempt.closing == nil {
		return
	}
	succeeded := attempt.succeededInTime()
	c.countIf("attempts whose members succeeded in time", succeeded)
	if !succeeded || attempt.closedAs(events.Succeeded) || attempt.closedAs(events.Cancelled) {
		return
	}
	// A real process writes its end in the ledger a little before it exits, and may be stopped in between.
	// A Pod may likewise be deleted between its exit and its kubelet's report of that.
	stoppedByOthers := attempt.closedFor(events.ReasonPreempted) || attempt.closedFor(events.ReasonAllocationEnded)
	if stoppedByOthers && !attempt.hasRun(c.isSimulated) {
		return
	}
	closing := attempt.closing.Event
	c.violation(attempt.gang.id, "every needed member of attempt %d succeeded in time, but it was %s (%s: %s)",
		attempt.number, closing.Kind, closing.Gang.Reason, closing.Gang.Message)
}

// succeededInTime reports whether every member exited by itself within the time limit, and every needed member exited with 0.
func (a *attemptHistory) succeededInTime() bool {
	succeededRanks := map[int]bool{}
	for _, run := range a.runs {
		if run.Ending != history.Exited || a.timeLimitPassedBy(run.End) {
			return false
		}
		if a.gang.needs(run) && run.ExitCode == 0 {
			succeededRanks[run.Rank] = true
		}
	}
	return len(succeededRanks) == a.gang.spec.Min()
}

// timeLimitPassedBy reports whether the gang has a time limit that had passed by then.
// The limit counts from the start of the last needed member.
func (a *attemptHistory) timeLimitPassedBy(at time.Time) bool {
	limit := a.gang.spec.TimeLimit
	hasTimeLeft := func(run *history.Run) bool { return a.gang.needs(run) && at.Sub(run.Start) < limit }
	return limit > 0 && !a.hasRun(hasTimeLeft)
}
