package gang

import "github.com/muster-scheduler/muster/events"

// LoseAllocation says that a gang's Slurm job is over, and that nobody is known to have ended it
// against the gang's will. Its members must leave the nodes, as after [Revoke], but its Job is not deleted.
type LoseAllocation struct {
	Attempt int
	Job     int64
	Message string
}

func (in LoseAllocation) apply(s *step) bool {
	applied := Revoke{Attempt: in.Attempt, Job: in.Job, Reason: events.ReasonAllocationEnded, Message: in.Message}.apply(s)
	if applied {
		s.Allocation.Revoked = false
	}
	return applied
}
