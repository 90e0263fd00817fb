package check

import (
	"time"

	"github.com/muster-scheduler/muster/loadtest/history"
)

const (
	// maxReactionTime is the longest that Muster may take to react, even on a busy host.
	maxReactionTime = 30 * time.Second
	// recoveryTime is how long after a fault Muster may still be slower than that.
	recoveryTime = 3 * time.Minute
	// nodeReturnLag is how long after a node's return Muster may still take the node for lost.
	nodeReturnLag = 10 * time.Second
)

// isLate reports whether a reaction took too long, with no fault during it or shortly before it to explain the delay.
func (x *index) isLate(due, happened time.Time) bool {
	return happened.Sub(due) > maxReactionTime && !x.hadFaultBetween(due.Add(-recoveryTime), happened)
}

// ranOnAfter reports whether a member that had to stop from stopDue on ended late, or outlasted the drain.
// No fault explains a member that outlasts the drain.
func (x *index) ranOnAfter(stopDue time.Time, run *history.Run) bool {
	outlastedDrain := isAlive(run) && stopDue.Before(x.Ended)
	return outlastedDrain || x.isLate(stopDue, x.endOf(run))
}

// mayHaveMissedNode reports whether Muster may have taken a node of the pool for lost at any time in the period.
func (x *index) mayHaveMissedNode(pool string, from, to time.Time) bool {
	return x.hadNodeLossBetween(pool, from.Add(-nodeReturnLag), to)
}
