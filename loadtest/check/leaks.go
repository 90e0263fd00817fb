package check

import (
	"cmp"

	"github.com/muster-scheduler/muster/loadtest/history"
)

// checkNothingLeaks checks that every member has ended before the event that closes its attempt, and before the next attempt starts.
// It also checks that nothing that Muster made is left.
func (c *checker) checkNothingLeaks() {
	c.checkObjectsRemoved()
	for _, gang := range c.gangs {
		// Of all the members of the gang's earlier attempts, lastToEnd is the one that ended last.
		var lastToEnd *history.Run
		for _, attempt := range gang.attempts {
			c.countIf("attempts closed", attempt.closing != nil && len(attempt.runs) > 0)
			c.countIf("attempts that followed another", lastToEnd != nil && len(attempt.runs) > 0)
			for _, run := range attempt.runs {
				c.checkRunWithinAttempt(attempt, run, lastToEnd)
			}
			for _, run := range attempt.runs {
				lastToEnd = c.laterToEnd(lastToEnd, run)
			}
		}
	}
}

// checkObjectsRemoved allows only a gang that has not ended to have Pods, Services or a Slurm job.
func (c *checker) checkObjectsRemoved() {
	for _, object := range c.Objects {
		c.countIf(object.Kind+"s removed", object.Removed)
		isLive := c.hasEvents(object.Gang) && c.gangsByID[object.Gang].final == nil
		if !object.Removed && !isLive {
			c.violation(object.Gang, "its %s %s was left behind", object.Kind, object.Name)
		}
	}
}

// laterToEnd returns the run that ended later. The first may be nil.
func (x *index) laterToEnd(first, second *history.Run) *history.Run {
	if first == nil || x.endOf(second).After(x.endOf(first)) {
		return second
	}
	return first
}

// checkRunWithinAttempt checks one run. previous is the last member of the earlier attempts to end, or nil.
func (c *checker) checkRunWithinAttempt(attempt *attemptHistory, run, previous *history.Run) {
	gang := attempt.gang
	closing := cmp.Or(attempt.closing, gang.final)
	c.countIf("members that were stopped", run.Ending == history.Stopped)
	switch {
	case len(gang.events) == 0:
		c.violation(gang.id, "rank %d started on %s/%s at %s, but no event tells of the gang", run.Rank, run.Cluster, run.Node, run.Start)
	case closing != nil && isAlive(run):
		c.violation(gang.id, "attempt %d was %s at %s, but rank %d on %s/%s never ended",
			attempt.number, closing.Event.Kind, closing.Event.Time, run.Rank, run.Cluster, run.Node)
	case closing != nil && run.End.After(closing.Event.Time):
		c.violation(gang.id, "attempt %d was %s at %s, but rank %d on %s/%s ran from %s until %s",
			attempt.number, closing.Event.Kind, closing.Event.Time, run.Rank, run.Cluster, run.Node, run.Start, run.End)
	case previous != nil && run.Start.Before(c.endOf(previous)):
		c.violation(gang.id, "rank %d of attempt %d started at %s, while rank %d of attempt %d ran until %s",
			run.Rank, attempt.number, run.Start, previous.Rank, previous.Attempt, c.endOf(previous))
	}
}
