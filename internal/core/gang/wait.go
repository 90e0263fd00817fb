package gang

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// emptyWait is how long a gang keeps its place with none of its Pods, if its workload does
// not say whether more will come. A Job replaces a deleted Pod after 10 seconds.
const emptyWait = 15 * time.Second

// missing says why an adopted gang is not complete, or is empty.
func (r *Record) missing() string {
	a := &r.Adoption
	if len(a.Pending) >= a.needed() && a.Obstacle == "" {
		return ""
	}
	present := a.Done + len(slices.DeleteFunc(slices.Clone(a.Pending), RosterPod.expected))
	count := fmt.Sprintf("%d of %d Pods are present", present, max(a.Min, a.Done+1))
	return strings.Join(slices.DeleteFunc([]string{count, a.Remark, a.Obstacle}, func(part string) bool { return part == "" }), "; ")
}

// assembled reports whether an adopted gang has ever been complete, and so has a place in line to keep.
func (r *Record) assembled() bool {
	return r.Adoption.Assembled || r.State == events.StateQueued || r.Attempt > 1
}

// empty reports whether the workload has no Pod to place, and has not said that any will come.
func (a *Adoption) empty() bool { return len(a.Pending) == 0 && a.Phase != PhaseOpen }

// lineUp puts an adopted gang in line if it is complete, and has it wait if not.
func (s *step) lineUp() {
	s.Adoption.Assembled = s.assembled()
	s.Run = Run{} // a Slurm job that was asked for may no longer suit
	kind := events.Queued
	if missing := s.missing(); missing != "" {
		kind = events.Waiting
		s.enter(events.StateWaiting, 0, events.ReasonMembersMissing, missing)
	} else {
		s.enter(events.StateQueued, 0, "", "")
	}
	switch a := &s.Adoption; {
	case a.empty():
		s.Deadline = s.now.Add(emptyWait)
	case s.ScheduleTimeout > 0 && !a.TimedOut:
		s.Deadline = a.WaitingSince.Add(s.ScheduleTimeout)
	case s.ScheduleTimeout == 0 && !s.assembled():
		s.Deadline = a.WaitingSince.Add(s.AssemblyTimeout)
	}
	s.emit(kind).Deadline = s.Deadline
}

// timeOut acts on the deadline that lineUp set. Waiting in line is no failure, so a
// PodGroup's timeout is only reported.
func (s *step) timeOut() {
	s.Deadline = time.Time{}
	switch {
	case s.Adoption.empty():
		s.endUnplaced()
	case s.ScheduleTimeout > 0:
		s.Adoption.TimedOut = true
		data := s.emit(events.Unschedulable)
		data.Reason, data.Message = events.ReasonScheduleTimeout, s.ScheduleTimeoutMessage()
	case !s.assembled():
		s.finish(events.StateFailed, events.ReasonAssemblyTimeout, fmt.Sprintf("not placed within %s: %s", s.AssemblyTimeout, s.Message))
	}
}

// ScheduleTimeoutMessage says that the gang waits beyond its PodGroup's timeout, or is empty.
func (r *Record) ScheduleTimeoutMessage() string {
	if !r.Adoption.TimedOut || r.State != events.StateWaiting && r.State != events.StateQueued {
		return ""
	}
	return fmt.Sprintf("not placed within %s; it holds nothing, and keeps its place in line", r.ScheduleTimeout)
}

// endUnplaced ends a gang that holds nothing, and whose workload wants nothing.
func (s *step) endUnplaced() {
	switch a := &s.Adoption; a.Phase {
	case PhaseSucceeded:
		s.finish(events.StateSucceeded, "", "")
	case PhaseFailed:
		s.finish(events.StateFailed, events.ReasonMemberFailed, a.Cause)
	default:
		s.finish(events.StateCancelled, events.ReasonWithdrawn, cmp.Or(a.Cause, "none of its Pods is left"))
	}
}
