package gang

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// AddPiece brings one submission's members to a gang, and creates the gang if they are its first.
type AddPiece struct {
	ID string
	// Arrival is the submission's sequence in its stream.
	Arrival     uint64
	Spec        model.Spec
	Roles       []model.Role
	Traceparent string
}

func (in AddPiece) apply(s *step) bool {
	switch {
	case !s.Exists():
		in.createGang(s)
	case slices.Contains(s.Arrivals, in.Arrival):
		return false // a redelivery
	case s.CheckPiece(in.Spec, model.CountMembers(in.Roles)) != nil:
		return false
	}
	in.addMembers(s)
	if s.Present() >= s.Size {
		s.source().queue(s)
		return true
	}
	s.Reason = events.ReasonMembersMissing
	s.Message = fmt.Sprintf("%d of %d members submitted", s.Present(), s.Size)
	s.emit(events.Waiting)
	s.attachDeadline()
	return true
}

func (in AddPiece) createGang(s *step) {
	s.ID = in.ID
	s.Spec = in.Spec
	s.Attempt = 1
	s.SubmittedAt = s.now
	s.Traceparent = in.Traceparent
	s.enter(events.StateWaiting, "", "")
	s.expireAfter(s.AssemblyTimeout)
}

func (in AddPiece) addMembers(s *step) {
	s.Arrivals = append(slices.Clip(s.Arrivals), in.Arrival)
	s.Priority = min(s.Priority, in.Spec.Priority)
	if in.Spec.Preempts == model.PreemptNone {
		s.Preempts = model.PreemptNone
	}
	s.Roles = slices.Clone(s.Roles)
	for _, role := range in.Roles {
		s.Roles = model.AppendRole(s.Roles, role)
		inOtherJobSet := role.JobSet != "" && role.JobSet != s.JobSet
		if inOtherJobSet && len(s.OtherJobSets) < maxOtherJobSets {
			s.OtherJobSets = appendNew(s.OtherJobSets, role.JobSet)
		}
	}
}

// CheckPiece says why a piece with that spec and that many members cannot be added to the gang,
// or returns nil. Its messages begin with Armada's, which scripts look for.
func (r *Record) CheckPiece(spec model.Spec, members int) error {
	if r.State != events.StateWaiting && r.State != events.StateQueued {
		return fmt.Errorf("cannot submit to gang that has running jobs: gang %s is %s; "+
			"use a new gangId, or submit again once it has ended", r.Name, r.State)
	}
	return errors.Join(r.CheckAgrees(spec), r.CheckSize(r.Present()+members))
}
