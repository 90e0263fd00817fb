package check

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// checkWholePreemption checks that preempting a needed member stops the whole gang, and that
// a gang is preempted only for a preemptor that gets the room.
func (c *checker) checkWholePreemption() {
	for _, attempt := range c.attempts {
		preemptions := attempt.preemptions()
		for _, preemption := range preemptions {
			c.checkPreemptor(attempt, preemption.Event)
		}
		if len(preemptions) > 0 {
			c.checkVictim(attempt)
		}
		c.checkNominationsKept(attempt)
	}
}

// preemptions returns the events that report a preemption of the attempt. If all its members
// had already ended, there is no preempting event, and only the closing event reports the preemption.
func (a *attemptHistory) preemptions() []*history.Event {
	var preemptions []*history.Event
	for _, stored := range a.events {
		if stored.Event.Kind == events.Preempting {
			preemptions = append(preemptions, stored)
		}
	}
	if len(preemptions) == 0 && a.closedFor(events.ReasonPreempted) {
		return []*history.Event{a.closing}
	}
	return preemptions
}

// firstPreemptedNeededRun returns the first needed member whose stop only a preemption can explain, or nil.
func (a *attemptHistory) firstPreemptedNeededRun() *history.Run {
	preempting, stopping := a.first(events.Preempting), a.first(events.Stopping)
	var first *history.Run
	for _, run := range a.runs {
		preempted := run.Ending == history.Stopped && happenedBy(preempting, run.End) && !happenedBy(stopping, run.End)
		if !preempted || !a.gang.needs(run) {
			continue
		}
		if first == nil || run.End.Before(first.End) {
			first = run
		}
	}
	return first
}

// wasPreemptedWhole reports whether a preemption took needed members, and not only extras.
func (a *attemptHistory) wasPreemptedWhole() bool {
	return a.firstPreemptedNeededRun() != nil || a.closedFor(events.ReasonPreempted)
}

func (c *checker) checkVictim(victim *attemptHistory) {
	whole := victim.wasPreemptedWhole()
	c.countIf("victims requeued", whole && victim.closedAs(events.Requeued))
	c.countIf("victims failed", whole && victim.closedAs(events.Failed))
	c.countIf("victims that lost only extras", !whole && victim.gang.spec.HasExtras())

	preempted := victim.firstPreemptedNeededRun()
	if preempted == nil {
		return
	}
	c.checkClosedAsPreempted(victim, preempted)
	c.checkOthersStopped(victim, preempted)
}

// checkClosedAsPreempted checks that an attempt which lost a needed member to a preemption did not end in some other way.
func (c *checker) checkClosedAsPreempted(victim *attemptHistory, preempted *history.Run) {
	if victim.closing == nil || victim.closedFor(events.ReasonPreempted) || victim.closedAs(events.Cancelled) {
		return
	}
	closing := victim.closing.Event
	// Members that were due to exit just as they were stopped may have been seen to succeed.
	if closing.Kind == events.Succeeded && victim.gang.mayHaveExitedBy(preempted, closing.Time) {
		return
	}
	c.violation(victim.gang.id, "the needed rank %d was preempted at %s, but attempt %d went on, to end as %s %s",
		preempted.Rank, preempted.End, victim.number, closing.Kind, closing.Gang.Reason)
}

// checkOthersStopped checks that no member ran on after a needed member was preempted.
func (c *checker) checkOthersStopped(victim *attemptHistory, preempted *history.Run) {
	for _, run := range victim.runs {
		if !c.endOf(run).After(preempted.End) {
			continue
		}
		// A simulated cluster stops all its members in one step. The owner of another cluster may be slower, or dead.
		mustStopTogether := run.Cluster == preempted.Cluster && c.isSimulated(run)
		if mustStopTogether || c.ranOnAfter(preempted.End, run) {
			c.violation(victim.gang.id, "the needed rank %d of attempt %d was preempted at %s, but rank %d ran on until %s",
				preempted.Rank, victim.number, preempted.End, run.Rank, c.endOf(run))
		}
	}
}

// checkPreemptor checks that a preemption was for another gang of the pool, which was in line and took the room.
// The preemptor may be placed, or even have ended, before the victim's event: other room may have come free meanwhile.
func (c *checker) checkPreemptor(victim *attemptHistory, preemption events.Event) {
	c.count("preemptions")
	victimID, pool := victim.gang.id, victim.gang.spec.Pool
	preemptor := c.gangsByID[preemption.Gang.PreemptedBy]
	if preemptor == nil || preemptor.spec == nil || preemptor == victim.gang {
		c.violation(victimID, "it was preempted at %s for %q, which is no other gang", preemption.Time, preemption.Gang.PreemptedBy)
		return
	}
	if preemptor.spec.Pool != pool {
		c.violation(victimID, "it was preempted in the pool %s for %s, of the pool %s", pool, preemptor.id, preemptor.spec.Pool)
		return
	}
	candidates := preemptor.attemptsInLine(victim, preemption.Time)
	if len(candidates) == 0 {
		c.violation(victimID, "it was preempted at %s for %s, which was not in line at any time since the victim was",
			preemption.Time, preemptor.id)
		return
	}
	if !slices.ContainsFunc(candidates, func(attempt *attemptHistory) bool { return c.tookRoomNear(attempt, preemption.Time) }) {
		c.violation(victimID, "it was preempted at %s for %s, which had no claim or placement near that time", preemption.Time, preemptor.id)
		return
	}
	placed := slices.ContainsFunc(preemptor.attempts, func(attempt *attemptHistory) bool { return attempt.placed != nil })
	c.countIf("preemptions whose preemptor was placed", placed)
	if !placed && preemptor.final == nil && !c.mayHaveMissedNode(pool, preemption.Time, c.Ended) {
		c.violation(victimID, "it was preempted at %s for %s, which was never placed, and has not ended", preemption.Time, preemptor.id)
	}
}

// attemptsInLine returns the gang's attempts for which the victim may have been preempted. Such an attempt was in line
// at some time between the victim's first event and the preemption, and had not run to its end before the victim was placed.
//
// An attempt that ended while it was in line still counts: the scheduler learns of that end late, and may preempt until then.
func (g *gangHistory) attemptsInLine(victim *attemptHistory, preemptedAt time.Time) []*attemptHistory {
	var attempts []*attemptHistory
	for _, attempt := range g.attempts {
		joinedInTime := happenedBy(attempt.first(events.Queued), preemptedAt)
		leftBeforeVictimJoined := happenedBy(attempt.placed, victim.events[0].Event.Time)
		ranBeforeVictimPlaced := attempt.placed != nil && victim.placed != nil && happenedBy(attempt.closing, victim.placed.Event.Time)
		if joinedInTime && !leftBeforeVictimJoined && !ranBeforeVictimPlaced {
			attempts = append(attempts, attempt)
		}
	}
	return attempts
}

// tookRoomNear reports whether a preemptor's attempt got a nomination or a placement near the time of a preemption.
// A cancel or a lost node explains why it got neither, and so counts too.
func (x *index) tookRoomNear(attempt *attemptHistory, preemptedAt time.Time) bool {
	if attempt.placed != nil && x.isLate(attempt.placed.Event.Time, preemptedAt) {
		return false
	}
	pool := attempt.gang.spec.Pool
	i := slices.IndexFunc(attempt.events, func(stored *history.Event) bool {
		return stored == attempt.placed || reportsNomination(stored) || stored.Event.Kind == events.Cancelled
	})
	if i < 0 {
		return x.mayHaveMissedNode(pool, preemptedAt, x.Ended)
	}
	tookRoomAt := attempt.events[i].Event.Time
	return !x.isLate(preemptedAt, tookRoomAt) || x.mayHaveMissedNode(pool, preemptedAt, tookRoomAt)
}

// reportsNomination reports whether the event says that room is held for the gang while its victims stop.
// The checker's output calls a nomination a claim.
func reportsNomination(stored *history.Event) bool {
	return stored.Event.Gang.Reason == events.ReasonAwaitingVictims
}

// checkNominationsKept checks that a preemptor waits for nothing else once room is held for it.
func (c *checker) checkNominationsKept(attempt *attemptHistory) {
	var nomination *history.Event
	for _, stored := range attempt.events {
		if stored.Event.Kind != events.Unschedulable {
			continue
		}
		c.countIf("claims", reportsNomination(stored))
		switch {
		case reportsNomination(stored):
			nomination = stored
		case nomination != nil:
			c.checkLostNomination(attempt.gang, nomination.Event, stored.Event)
			nomination = nil
		}
	}
}

// checkLostNomination allows two causes. A node may have been lost. Or the preemptor is itself
// preemptible, and so may lose its room in the very round that would place it.
func (c *checker) checkLostNomination(gang *gangHistory, nominated, waitingAgain events.Event) {
	explained := c.mayHaveMissedNode(gang.spec.Pool, nominated.Time, waitingAgain.Time) || c.isPreemptible(gang)
	c.countIf("claims lost for a cause", explained)
	if !explained {
		c.violation(gang.id, "it had preempted others by %s, but at %s waited for %s, though no node was lost",
			nominated.Time, waitingAgain.Time, waitingAgain.Gang.Reason)
	}
}
