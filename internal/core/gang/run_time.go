package gang

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// OwnRunTime returns how long an ended gang's last attempt ran, if that says how long such work runs.
// A failure, a cancel and the time limit all count, since they come from the work or its user.
// An attempt that never started does not, nor one that the cluster cut short, nor a service.
func (r *Record) OwnRunTime() (time.Duration, bool) {
	if !r.State.Final() || r.StartedAt.IsZero() || r.LongRunning {
		return 0, false
	}
	switch r.Reason {
	case events.ReasonPreempted, events.ReasonMemberLost, events.ReasonLeaseExpired, events.ReasonNotReplaced:
		return 0, false
	default:
		return max(0, r.FinishedAt.Sub(r.StartedAt)), true
	}
}
