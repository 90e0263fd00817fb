package gang

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// A workload whose gang has ended gets another if it still has Pods. After some endings it must pause
// first, or it would try without a break. The pause doubles with each start that fails in a row,
// since each may hold room and preempt others for it.
const (
	nextGangPause    = 15 * time.Second
	maxNextGangPause = 30 * time.Minute
)

// FailedStarts counts the workload's gangs in a row, up to and including this one, that failed to start.
func (r *Record) FailedStarts() int {
	if r.Reason != events.ReasonStartFailed && r.Reason != events.ReasonStartTimeout {
		return 0
	}
	return r.Adoption.FailedStarts + 1
}

// NextGangAt is when the workload of a gang that has ended may have another.
func (r *Record) NextGangAt() time.Time {
	switch r.Reason {
	case events.ReasonStartFailed, events.ReasonStartTimeout:
		return r.FinishedAt.Add(doubled(nextGangPause, r.Adoption.FailedStarts, maxNextGangPause))
	case events.ReasonAssemblyTimeout, events.ReasonCancelled, events.ReasonAllocationRefused:
		return r.FinishedAt.Add(nextGangPause)
	default:
		return r.FinishedAt
	}
}
