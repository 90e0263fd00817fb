package gang

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Pod is a Pod that Muster did not create.
type Pod struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
	// Index is what a replacement shares with the Pod that it replaces, such as a Job's completion index. It may be empty.
	Index string `json:"index,omitempty"`
}

// RosterPod is a Pod in a roster. If it has no UID, it is expected: its controller makes it only once others are bound.
type RosterPod struct {
	Pod
	// Role is an index into the roles.
	Role int `json:"role,omitempty"`
	// Node is set only for a stray.
	Node string `json:"node,omitempty"`
}

func (p RosterPod) isExpected() bool { return p.UID == "" }

// existingPods returns a copy of the list without its expected Pods.
func existingPods(pods []RosterPod) []RosterPod {
	return slices.DeleteFunc(slices.Clone(pods), RosterPod.isExpected)
}

// Roster is a workload as its cluster has it now. The first roster creates the gang.
// Each is the whole picture, not a difference, so a roster that is lost or late does no harm.
type Roster struct {
	// ID and Arrival are for a gang that the roster creates. The service assemble fills them in.
	ID      string `json:"-"`
	Arrival uint64 `json:"-"`
	// Seq is the stream sequence of the roster's message. A roster with a lower Seq than the record's is stale.
	Seq uint64 `json:"-"`

	// Spec has a Workload, and no Size.
	Spec model.Spec `json:"spec"`
	// Roles have no Count, Min or Template.
	Roles []model.Role `json:"roles,omitempty"`
	// Pods are unbound, ungated and not being deleted. They are in the order of
	// ranks, and the Pods that the gang most needs come first.
	Pods []RosterPod `json:"pods,omitempty"`
	// Choice is set if other Pods could make up the minimum in place of the first.
	Choice *model.Choice `json:"choice,omitempty"`
	// Strays are live Pods that Muster bound, and that the gang's record does not have; see recover.go.
	Strays []RosterPod `json:"strays,omitempty"`
	// StraysOf is the attempt of the record that the strays were compared with.
	StraysOf int `json:"straysOf,omitempty"`
	// Domain is the value of the required topology label on the strays' nodes.
	Domain string `json:"domain,omitempty"`
	// FailedStarts is for a gang that the roster creates; see [Adoption].
	FailedStarts int `json:"failedStarts,omitempty"`
	Demand
}

// NeedsGang reports whether the workload should have a gang.
func (in Roster) NeedsGang() bool { return len(in.Pods)+len(in.Strays) > 0 && !in.Phase.Over() }

func (in Roster) apply(s *step) bool {
	switch {
	case !s.Exists() && in.NeedsGang():
		in.createGang(s)
	case !s.Adopted() || in.Seq < s.Adoption.Seq:
		return false
	case len(in.Strays) > 0 && in.StraysOf != s.Attempt:
		return false // the strays may be members that have been stopped since
	}
	before := s.Record
	s.setDemand(in.Demand, in.Seq)
	switch {
	case s.HoldsRoom():
		updated := in.updatePlaced(s, before.Adoption)
		recovered := in.addStraysAsExtras(s)
		return updated || recovered
	case len(in.Strays) > 0:
		in.recoverAttempt(s)
		return true
	case in.endsUnplaced(&s.Record):
		s.endUnplaced()
		return true
	default:
		return in.updateUnplaced(s, &before)
	}
}

func (in Roster) createGang(s *step) {
	s.ID = in.ID
	s.Spec = in.Spec
	s.Attempt = 1
	s.SubmittedAt = s.now
	s.Arrivals = []uint64{in.Arrival}
	s.Adoption.WaitingSince = s.now
	s.Adoption.FailedStarts = in.FailedStarts
}

// endsUnplaced reports whether a gang that holds no room has no reason to go on. A gang that has lost
// all its Pods does go on if more are promised, or if it has a place in line to keep.
func (in Roster) endsUnplaced(r *Record) bool {
	if in.Phase.Over() {
		return true
	}
	return len(in.Pods) == 0 && in.Phase != PhaseOpen && !r.wasEverComplete()
}

// updateUnplaced replaces the spec, roles and Pods of a gang that holds no room, and reports whether anything changed.
func (in Roster) updateUnplaced(s *step, before *Record) bool {
	if len(in.Pods) > 0 { // the spec comes from the Pods
		s.replaceSpec(in.Spec)
	}
	s.Roles = in.Roles
	s.Adoption.Pending = in.Pods
	s.Adoption.Choice = in.Choice
	s.countNeededPods()

	requestChanged := !equal(s.Spec, before.Spec) || !equal(s.Roles, before.Roles) || !equal(in.Choice, before.Adoption.Choice)
	if requestChanged {
		s.Generation++
	} else if s.Adoption.Demand == before.Adoption.Demand && equal(s.Adoption.Pending, before.Adoption.Pending) {
		return false
	}
	s.Size = max(s.Adoption.Min, in.Done+len(in.Pods))

	staysInLine := before.InLine() && !requestChanged && s.isComplete()
	if !staysInLine && !s.OnHold() {
		s.queueIfComplete()
	}
	return true
}

// replaceSpec keeps the queue, name and pool, which a gang has for life, and the size, which is counted from the Pods.
func (s *step) replaceSpec(spec model.Spec) {
	spec.Queue = s.Queue
	spec.Name = s.Name
	spec.Pool = s.Pool
	spec.Size = s.Size
	s.Spec = spec
}

// updatePlaced replaces the pending Pods of a gang that holds room, and reports whether anything that matters changed.
// The members, and the indexes of their roles, stay as they are.
func (in Roster) updatePlaced(s *step, before Adoption) bool {
	in.replacePendingPods(s)
	if !s.adoptionChangedSince(before) {
		return false
	}
	// A composite's minimum is that of its first groups until its own are seen to be bound, and those may be smaller.
	if !s.isComposite() {
		s.Needed = min(s.Needed, s.Adoption.Min)
	}
	if s.State == events.StateStopping {
		return true
	}
	if !s.FullyBound() {
		if in.Phase.Over() {
			s.stop(events.StateCancelled, events.ReasonWithdrawn, in.Cause)
		}
		return true
	}

	if len(in.Pods) > 0 {
		s.Preempts = in.Spec.Preempts
	}
	// Judging may close gaps, and the pool's owner must hear of that as of new joiners.
	hasOrHadJoiners := len(s.Adoption.Pending) > 0 || len(before.Pending) > 0
	if (hasOrHadJoiners || s.anyMember((*Member).isGap)) && !s.allEnded() {
		s.emitJoining()
	}
	s.judge()
	return true
}

// RejoinPause is how long a Pod whose Binding was refused waits before it is a joiner again.
const RejoinPause = 2 * time.Second

// replacePendingPods takes those of the roster's Pods that have no slot. A Pod that has one
// is still in the roster until it is bound.
func (in Roster) replacePendingPods(s *step) {
	hasSlot := make(map[string]bool, len(s.Members))
	for rank := range s.Members {
		m := &s.Members[rank]
		if m.live() || s.now.Sub(m.EndedAt) < RejoinPause {
			hasSlot[m.Pod.UID] = true
		}
	}
	roleInRecord := map[int]int{} // by the role's index in the roster
	s.Adoption.Pending = nil
	for _, pod := range in.Pods {
		if hasSlot[pod.UID] || pod.isExpected() {
			continue
		}
		role, known := roleInRecord[pod.Role]
		if !known {
			role = s.findOrAddRole(in.Roles[pod.Role])
			roleInRecord[pod.Role] = role
		}
		s.Adoption.Pending = append(s.Adoption.Pending, RosterPod{Pod: pod.Pod, Role: role})
	}
	s.dropUnselectedGroups()
}

// findOrAddRole returns the index of the gang's role that differs from this one only in its counts.
func (s *step) findOrAddRole(role model.Role) int {
	for i, other := range s.Roles {
		other.Count, other.Min = role.Count, role.Min
		if equal(other, role) {
			return i
		}
	}
	s.Roles = append(slices.Clip(s.Roles), role)
	return len(s.Roles) - 1
}
