package check

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// checkNothingLost checks that every stored submission gets one verdict, that what is accepted runs once,
// that every stored cancel takes effect, and that every gang ends, runs, or waits with a reason.
func (c *checker) checkNothingLost() {
	c.checkVerdicts()
	c.checkAcceptedGangs()
	c.checkJobsComplete()
	busyPools := map[string]bool{}
	for _, attempt := range c.attempts {
		c.checkCancels(attempt)
		if attempt.hasRun(isAlive) {
			busyPools[attempt.gang.spec.Pool] = true
		}
	}
	for _, gang := range c.gangs {
		if gang.spec == nil {
			continue
		}
		c.countIf("gangs that ended", gang.final != nil)
		if gang.final == nil {
			c.checkUnfinished(gang, busyPools)
		}
	}
}

// checkCancels checks that a stored cancel stops the attempt. A cancel that races with the gang's own end may lose.
func (c *checker) checkCancels(attempt *attemptHistory) {
	gang := attempt.gang
	stopping := attempt.first(events.Stopping)
	stoppedByCancel := stopping != nil && stopping.Event.Gang.Reason == events.ReasonCancelled
	c.countIf("attempts stopped by a cancel", stoppedByCancel)
	if stoppedByCancel && attempt.closing != nil && !attempt.closedAs(events.Cancelled) {
		c.violation(gang.id, "it began to stop for a cancel at %s, but was then %s", stopping.Event.Time, attempt.closing.Event.Kind)
	}
	for _, cancel := range gang.cancels {
		if !wasStored(cancel) {
			continue
		}
		i := slices.IndexFunc(attempt.runs, func(run *history.Run) bool { return c.ranOnAfter(cancel.AckedAt, run) })
		if i >= 0 {
			run := attempt.runs[i]
			c.violation(gang.id, "its cancel was stored by %s, but rank %d ran on until %s", cancel.AckedAt, run.Rank, c.endOf(run))
		}
	}
}

func wasStored(cancel history.Cancel) bool { return !cancel.AckedAt.IsZero() }

// checkUnfinished checks that a gang which outlasted the drain is running, or is waiting for a true reason.
func (c *checker) checkUnfinished(gang *gangHistory, busyPools map[string]bool) {
	last := gang.lastEvent()
	if slices.ContainsFunc(gang.cancels, wasStored) {
		c.violation(gang.id, "its cancel was stored, but it has not ended; its last event is %s, at %s", last.Kind, last.Time)
		return
	}
	attempt := gang.attempts[len(gang.attempts)-1]
	// A gang with extras may lose some to a preemption, and go on.
	preemptedWhole := attempt.first(events.Preempting) != nil && !gang.spec.HasExtras()
	beganToStop := attempt.first(events.Stopping) != nil || preemptedWhole
	if beganToStop && attempt.closing == nil {
		c.violation(gang.id, "it began to stop, but has not ended; its last event is %s, at %s", last.Kind, last.Time)
		return
	}
	running := attempt.running != nil && attempt.closing == nil && attempt.hasRun(isAlive)
	c.countIf("gangs still running", running)
	if !running {
		c.checkStillWaiting(gang, busyPools)
	}
}

// checkStillWaiting checks that the gang's last event gives a reason to wait, and that the reason still holds.
// The load's gangs have no volume claims or resource claims, so a waiting event always means that members are missing.
func (c *checker) checkStillWaiting(gang *gangHistory, busyPools map[string]bool) {
	last, pool := gang.lastEvent(), gang.spec.Pool
	isWaitingKind := slices.Contains([]events.Kind{events.Waiting, events.Unschedulable, events.Requeued}, last.Kind)
	hasReason := last.Gang.Reason != "" && last.Gang.Message != ""
	// Every gang of the load fits on its pool when the pool is empty and has all its nodes.
	fitsNow := !busyPools[pool] && !c.hadNodeLossBetween(pool, c.Ended, c.Ended) && last.Gang.Reason != events.ReasonExceedsQueueLimit
	switch {
	case !isWaitingKind || !hasReason:
		c.violation(gang.id, "it neither ended, runs, nor waits with a reason; its last event is %s, at %s, and the history ends at %s",
			last.Kind, last.Time, c.Ended)
	case last.Kind != events.Unschedulable && last.Gang.Deadline.Before(c.Ended):
		c.violation(gang.id, "it is still %s, though that ran out at %s", last.Kind, last.Gang.Deadline)
	case last.Kind == events.Waiting && c.membersSentBy(gang, c.Ended) == gang.spec.Size():
		c.violation(gang.id, "it waits for members, though all %d were submitted", gang.spec.Size())
	case last.Kind == events.Unschedulable && fitsNow:
		c.violation(gang.id, "it has waited for %s since %s, though the pool %s is empty", last.Gang.Reason, last.Time, pool)
	default:
		c.count("gangs still waiting")
	}
}
