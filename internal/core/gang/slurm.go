package gang

import (
	"github.com/muster-scheduler/muster/events"
)

// Allocation is the Slurm job that holds an attempt's nodes, or will.
type Allocation struct {
	Job int64 `json:"job"`
	// Revoked says that Slurm ended it while the gang still needed it.
	Revoked bool `json:"revoked,omitempty"`
}

// Allocate names the Slurm job of a gang in line, or with 0, takes it away.
type Allocate struct {
	Attempt, Generation int
	Job                 int64
}

func (in Allocate) apply(s *step) bool {
	if s.Attempt != in.Attempt || !s.InLine() || s.Generation != in.Generation || s.Allocation.Job == in.Job {
		return false
	}
	s.Allocation.Job = in.Job
	return true
}

// Revoke says that Slurm has ended a gang's job, or has refused to take one.
type Revoke struct {
	Attempt int
	Job     int64
	Reason  events.Reason
	Message string
}

func (in Revoke) apply(s *step) bool {
	if s.Attempt != in.Attempt || s.Allocation.Job != in.Job || s.State == events.StateStopping || !s.InLine() && s.allEnded() {
		return false
	}
	s.Allocation.Revoked = in.Job != 0
	switch {
	case !s.HoldsRoom():
		s.finish(events.StateFailed, in.Reason, in.Message)
	case in.Reason == events.ReasonPreempted:
		return Preempt{Attempt: in.Attempt, Message: in.Message}.apply(s)
	case in.Reason == events.ReasonMemberLost:
		s.fail(in.Reason, in.Message)
	default: // somebody, or a limit, meant it to end
		s.stop(events.Stopping, events.StateFailed, in.Reason, in.Message)
	}
	return true
}

// RevokedForGood reports whether Slurm ended the gang's job against its will, and no attempt will follow.
func (r *Record) RevokedForGood() bool {
	return r.Allocation.Revoked && (r.State.Final() || r.Outcome.Final())
}
