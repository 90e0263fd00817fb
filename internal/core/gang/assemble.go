package gang

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// AddPiece brings one submission's members to a gang, creating it if they are the first.
type AddPiece struct {
	ID          string
	Arrival     uint64
	Spec        model.Spec
	Roles       []model.Role
	Traceparent string
}

func (in AddPiece) apply(s *step) bool {
	switch {
	case s.State == "":
		s.ID, s.Spec, s.Attempt, s.SubmittedAt, s.Traceparent = in.ID, in.Spec, 1, s.now, in.Traceparent
		s.enter(events.StateWaiting, s.AssemblyTimeout, "", "")
	case slices.Contains(s.Arrivals, in.Arrival) || s.CheckPiece(in.Spec, model.CountMembers(in.Roles)) != nil:
		return false
	}
	s.Arrivals = append(slices.Clip(s.Arrivals), in.Arrival)
	s.Priority = min(s.Priority, in.Spec.Priority)
	if in.Spec.Preempts == model.PreemptNone {
		s.Preempts = model.PreemptNone
	}
	s.Roles = slices.Clone(s.Roles)
	for _, role := range in.Roles {
		s.Roles = model.AppendRole(s.Roles, role)
		if role.JobSet != s.JobSet && role.JobSet != "" && len(s.OtherJobSets) < maxOtherJobSets {
			s.OtherJobSets = with(s.OtherJobSets, role.JobSet)
		}
	}
	if s.Present() < s.Size {
		s.Reason, s.Message = events.ReasonMembersMissing, fmt.Sprintf("%d of %d members submitted", s.Present(), s.Size)
		s.emit(events.Waiting).Deadline = s.Deadline
	} else {
		s.queue()
	}
	return true
}

func (s *step) queue() {
	if s.Adopted() {
		s.Adoption.WaitingSince, s.Adoption.TimedOut = s.now, false
		s.lineUp()
		return
	}
	s.enter(events.StateQueued, 0, "", "")
	s.emit(events.Queued)
}

// CheckPiece says why n more members with that spec cannot join the gang, or returns
// nil. Its messages begin with Armada's, which scripts look for.
func (r *Record) CheckPiece(spec model.Spec, n int) error {
	if r.State != events.StateWaiting && r.State != events.StateQueued {
		return fmt.Errorf("cannot submit to gang that has running jobs: gang %s is %s; use a new gangId", r.Name, r.State)
	}
	return errors.Join(r.CheckAgrees(spec), r.CheckSize(r.Present()+n))
}
