package gang

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/muster-scheduler/muster/events"
)

// Join brings one submission's members to a gang, creating it if they are the first.
type Join struct {
	ID          string
	Arrival     uint64
	Spec        Spec
	Roles       []Role
	Traceparent string
}

func (in Join) apply(s *step) bool {
	switch {
	case s.State == "":
		s.ID, s.Spec, s.Attempt, s.SubmittedAt, s.Traceparent = in.ID, in.Spec, 1, s.now, in.Traceparent
		s.enter(events.StateWaiting, s.AssemblyTimeout, "", "")
	case slices.Contains(s.Arrivals, in.Arrival) || s.Admit(in.Spec, Count(in.Roles)) != nil:
		return false
	}
	s.Arrivals = append(slices.Clip(s.Arrivals), in.Arrival)
	s.Priority = min(s.Priority, in.Spec.Priority)
	if in.Spec.Reach == ReachNone {
		s.Reach = ReachNone
	}
	s.Roles = slices.Clone(s.Roles)
	for _, role := range in.Roles {
		s.Roles = AppendRole(s.Roles, role)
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

// AppendRole adds a role, or grows the last one if the two differ only in
// count. So an Armada gang of identical jobs has one template.
func AppendRole(roles []Role, role Role) []Role {
	if len(roles) > 0 {
		last, same := &roles[len(roles)-1], role
		same.Count, same.Min = last.Count, last.Min
		if last.Min == last.Count && reflect.DeepEqual(*last, same) {
			last.Count, last.Min = last.Count+role.Count, last.Min+role.Min
			return roles
		}
	}
	return append(roles, role)
}

// Admit says why n more members with that spec cannot join the gang, or returns
// nil. Its messages begin with Armada's, which scripts look for.
func (r *Record) Admit(spec Spec, n int) error {
	if r.State != events.StateWaiting && r.State != events.StateQueued {
		return fmt.Errorf("cannot submit to gang that has running jobs: gang %s is %s; use a new gangId", r.Name, r.State)
	}
	return errors.Join(r.Agree(spec), r.Hold(r.Present()+n))
}

// Hold says why the gang cannot have n members, or returns nil.
func (s Spec) Hold(n int) error {
	if n <= s.Size {
		return nil
	}
	return fmt.Errorf("cannot submit more jobs to gang than specified in gang cardinality: "+
		"gang %s would have %d members, and its cardinality is %d", s.Name, n, s.Size)
}

// Agree names the first thing on which a later member's spec differs from the
// gang's, or returns nil.
func (s Spec) Agree(other Spec) error {
	for _, field := range [][3]string{
		{"gang cardinality", strconv.Itoa(s.Size), strconv.Itoa(other.Size)},
		{"PriorityClassName", s.Class.Name, other.Class.Name},
		{"nodeUniformityLabel", s.Topology.Required, other.Topology.Required},
		{"preferred-topology", s.Topology.Preferred, other.Topology.Preferred},
		{"segment", strconv.Itoa(s.Topology.Segment), strconv.Itoa(other.Topology.Segment)},
		{"pool", s.Pool, other.Pool},
		{"on-member-failure", string(s.OnMemberFailure), string(other.OnMemberFailure)},
		{"on-preemption", string(s.OnPreemption), string(other.OnPreemption)},
		{"max-restarts", strconv.Itoa(s.MaxRestarts), strconv.Itoa(other.MaxRestarts)},
	} {
		if field[1] != field[2] {
			return fmt.Errorf("inconsistent %s in gang %s: expected %s but got %s",
				field[0], s.Name, cmp.Or(field[1], "none"), cmp.Or(field[2], "none"))
		}
	}
	if what, expected, got := s.Placeholder.Differ(other.Placeholder); what != "" {
		return fmt.Errorf("inconsistent %s in gang %s: expected %s but got %s; %s", what, s.Name, expected, got, OneShape)
	}
	return nil
}
