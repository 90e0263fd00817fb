package gang

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// emptyTimeout is how long an adopted gang keeps its place in line with none of its Pods, if its
// workload does not say whether more will come. A Job replaces a deleted Pod after 10 seconds.
const emptyTimeout = 15 * time.Second

// Adoption is the part of a record that follows a workload.
type Adoption struct {
	Demand
	// Pending are the Pods that have no slot, the needed Pods first.
	Pending []RosterPod `json:"pending,omitempty"`
	// Choice is set while other pending Pods could make up the minimum in place of the first.
	Choice *model.Choice `json:"choice,omitempty"`
	// Seq is the stream sequence of the last message that told of the workload.
	Seq uint64 `json:"seq"`
	// WaitingSince is when this attempt began to wait.
	WaitingSince time.Time `json:"waitingSince"`
	// Assembled says that the gang has been in line.
	Assembled bool `json:"assembled,omitempty"`
	// TimedOut says that this attempt has waited for longer than its ScheduleTimeout.
	TimedOut bool `json:"timedOut,omitempty"`
	// FailedStarts is the [Record.FailedStarts] of the workload's previous gang.
	FailedStarts int `json:"failedStarts,omitempty"`
}

// isEmpty reports whether the workload has no Pod to place, and has not said that any will come.
func (a *Adoption) isEmpty() bool { return len(a.Pending) == 0 && a.Phase != PhaseOpen }

// adopted is the source of a gang whose Pods are made by a workload's controller.
type adopted struct{}

// enforcesTimeLimit is false because each Pod has a limit of its own, which its kubelet enforces.
func (adopted) enforcesTimeLimit() bool { return false }

// canChangeCluster is false because the Pods exist on one cluster.
func (adopted) canChangeCluster() bool { return false }

// fillsGaps is true because the controller makes a new Pod for each that is lost.
func (adopted) fillsGaps() bool { return true }

func (adopted) minimum(r *Record) int { return r.Adoption.Min }

func (adopted) resetRoles(s *step) { s.countNeededPods() }

func (adopted) queue(s *step) {
	s.Adoption.WaitingSince = s.now
	s.Adoption.TimedOut = false
	s.queueIfComplete()
}

// expireUnplaced acts on the deadline that queueIfComplete set. Waiting in line is no failure,
// so a PodGroup's timeout is only reported.
func (adopted) expireUnplaced(s *step) {
	s.Deadline = time.Time{}
	switch {
	case s.Adoption.isEmpty():
		s.endUnplaced()
	case s.ScheduleTimeout > 0:
		s.Adoption.TimedOut = true
		data := s.emit(events.Unschedulable)
		data.Reason, data.Message = events.ReasonScheduleTimeout, s.ScheduleTimeoutMessage()
	case !s.wasEverComplete():
		message := fmt.Sprintf("not placed within %s: %s", s.AssemblyTimeout, s.Message)
		s.finish(events.StateFailed, events.ReasonAssemblyTimeout, message)
	}
}

// fillSlots gives the first pending Pods to the members, each to a slot of its own role.
func (adopted) fillSlots(s *step) {
	s.Needed = len(s.Members)
	pods := slices.Clone(s.Adoption.Pending[:s.Needed])
	slices.SortStableFunc(pods, func(a, b RosterPod) int { return cmp.Compare(a.Role, b.Role) }) // as the slots are
	for rank, pod := range pods {
		m := &s.Members[rank]
		m.Pod = pod.Pod
		m.Expected = pod.isExpected()
		if m.Expected {
			m.Status = Status{State: events.MemberStopped, Message: "its controller has not made its Pod"}
		}
	}
	s.Adoption.Pending = existingPods(s.Adoption.Pending[s.Needed:])
	s.Adoption.Choice = nil
	s.WaitingPods = WaitingPods{}
	s.dropUnselectedGroups()
}

// timesStartOf leaves a slow Pod to its controller, unless other members idle while they wait for it.
func (adopted) timesStartOf(r *Record, m *Member) bool {
	othersWait := r.State == events.StateBinding && r.Needed > 1 && !r.Adoption.Phase.Over()
	return othersWait && m.needed() && (m.staying() || m.Expected)
}

// queueIfComplete puts an adopted gang in line if it has its Pods, and otherwise has it wait for them.
func (s *step) queueIfComplete() {
	s.Adoption.Assembled = s.wasEverComplete()
	s.Run = Run{} // a Slurm job that was asked for may no longer suit
	kind := events.Queued
	if s.isComplete() {
		s.enter(events.StateQueued, "", "")
	} else {
		kind = events.Waiting
		s.enter(events.StateWaiting, events.ReasonMembersMissing, s.incompleteMessage())
	}

	adoption := &s.Adoption
	switch {
	case adoption.isEmpty():
		s.Deadline = s.now.Add(emptyTimeout)
	case s.ScheduleTimeout > 0 && !adoption.TimedOut:
		s.Deadline = adoption.WaitingSince.Add(s.ScheduleTimeout)
	case s.ScheduleTimeout == 0 && !s.wasEverComplete():
		s.Deadline = adoption.WaitingSince.Add(s.AssemblyTimeout)
	}
	s.emit(kind)
	s.attachDeadline()
}

// isComplete reports whether an adopted gang has all that it needs in order to be placed.
func (r *Record) isComplete() bool {
	return len(r.Adoption.Pending) >= r.Adoption.podsNeeded() && r.Adoption.Obstacle == ""
}

// wasEverComplete reports whether an adopted gang has been in line, and so has a place there to keep.
func (r *Record) wasEverComplete() bool {
	return r.Adoption.Assembled || r.State == events.StateQueued || r.Attempt > 1
}

func (r *Record) incompleteMessage() string {
	adoption := &r.Adoption
	present := adoption.Done + len(existingPods(adoption.Pending))
	count := fmt.Sprintf("%d of %d Pods are present", present, max(adoption.Min, adoption.Done+1))
	parts := slices.DeleteFunc([]string{count, adoption.Remark, adoption.Obstacle}, func(part string) bool { return part == "" })
	return strings.Join(parts, "; ")
}

// ScheduleTimeoutMessage says that the gang waits beyond its PodGroup's timeout. Otherwise it is "".
func (r *Record) ScheduleTimeoutMessage() string {
	unplaced := r.State == events.StateWaiting || r.State == events.StateQueued
	if !unplaced || !r.Adoption.TimedOut {
		return ""
	}
	return fmt.Sprintf("not placed within %s; it holds nothing, and keeps its place in line", r.ScheduleTimeout)
}

// countNeededPods sets each role's count to the number of its Pods that must start together.
// The other pending Pods join afterwards.
func (s *step) countNeededPods() {
	s.Roles = slices.Clone(s.Roles)
	for i := range s.Roles {
		s.Roles[i].Count, s.Roles[i].Min = 0, 0
	}
	needed := min(len(s.Adoption.Pending), s.Adoption.podsNeeded())
	for _, pod := range s.Adoption.Pending[:needed] {
		s.Roles[pod.Role].Count++
		s.Roles[pod.Role].Min++
	}
}

// endUnplaced ends an adopted gang that holds no room, and whose workload wants none.
func (s *step) endUnplaced() {
	switch s.Adoption.Phase {
	case PhaseSucceeded:
		s.finish(events.StateSucceeded, "", "")
	case PhaseFailed:
		s.finish(events.StateFailed, events.ReasonMemberFailed, s.Adoption.Cause)
	default:
		s.finish(events.StateCancelled, events.ReasonWithdrawn, cmp.Or(s.Adoption.Cause, "none of its Pods is left"))
	}
}
