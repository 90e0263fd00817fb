package gang

import (
	"strconv"

	"github.com/muster-scheduler/muster/events"
)

// Allocation is the Slurm job that has an attempt's nodes, or waits for them.
type Allocation struct {
	Job int64 `json:"job"`
	// Revoked says that Slurm ended the job while the gang still needed it.
	Revoked bool `json:"revoked,omitempty"`
}

// SlurmJobID is empty if the attempt has no Slurm job.
func (r *Record) SlurmJobID() string {
	if r.Allocation.Job == 0 {
		return ""
	}
	return strconv.FormatInt(r.Allocation.Job, 10)
}

// RevokedForGood reports whether Slurm ended the gang's job against the gang's will, and no attempt will follow.
func (r *Record) RevokedForGood() bool {
	return r.Allocation.Revoked && (r.State.Final() || r.Outcome.Final())
}

// Allocate records the Slurm job of a gang in line. With a Job of 0, it records that the gang has none.
type Allocate struct {
	Attempt, Generation int
	Job                 int64
}

func (in Allocate) apply(s *step) bool {
	upToDate := s.Attempt == in.Attempt && s.Generation == in.Generation
	if !upToDate || !s.InLine() || s.Allocation.Job == in.Job {
		return false
	}
	s.Allocation.Job = in.Job
	return true
}

// Revoke says that Slurm has ended a gang's job. With a Job of 0, it says that Slurm has refused to take one.
type Revoke struct {
	Attempt int
	Job     int64
	Reason  events.Reason
	Message string
}

func (in Revoke) apply(s *step) bool {
	return in.endAllocation(s, in.Reason == events.ReasonMemberLost)
}

func (in Revoke) endAllocation(s *step, isAccident bool) bool {
	if s.Attempt != in.Attempt || s.Allocation.Job != in.Job || s.State == events.StateStopping {
		return false
	}
	needsAllocation := s.InLine() || !s.allEnded()
	if !needsAllocation {
		return false
	}
	s.Allocation.Revoked = in.Job != 0
	switch {
	case !s.HoldsRoom():
		s.finish(events.StateFailed, in.Reason, in.Message)
	case in.Reason == events.ReasonPreempted:
		return Preempt{Attempt: in.Attempt, Message: in.Message}.apply(s)
	case isAccident:
		s.failAttempt(in.Reason, in.Message)
	default: // a person or a limit meant the job to end, so no restart follows
		s.stop(events.StateFailed, in.Reason, in.Message)
	}
	return true
}

// LoseAllocation says that a gang's Slurm job is over, and that nobody is known to have ended it on purpose.
// The members must leave the nodes, as after [Revoke], but the allocation does not count as revoked.
type LoseAllocation struct {
	Attempt int
	Job     int64
	Message string
}

func (in LoseAllocation) apply(s *step) bool {
	revoke := Revoke{Attempt: in.Attempt, Job: in.Job, Reason: events.ReasonAllocationEnded, Message: in.Message}
	const isAccident = true
	applied := revoke.endAllocation(s, isAccident)
	s.Allocation.Revoked = false
	return applied
}
