package gang

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// The pause before a restart doubles from firstBackoff up to maxBackoff.
const (
	firstBackoff = time.Second
	maxBackoff   = 5 * time.Minute
)

// failuresKept is how many nodes a restart tries to avoid.
const failuresKept = 4

// fail ends the attempt, and the gang too unless its policy is to restart.
func (s *step) fail(reason events.Reason, message string) {
	outcome := events.StateFailed
	switch {
	case s.OnMemberFailure != model.RestartGang || reason == events.ReasonTimeLimitExceeded:
	case s.Restarts < s.MaxRestarts:
		outcome = events.StateQueued
	default:
		message += fmt.Sprintf(" (no restart is left of %d)", s.MaxRestarts)
	}
	s.stop(events.Stopping, outcome, reason, message)
}

// stop asks for every member to be stopped. The outcome waits until they are gone.
func (s *step) stop(kind events.Kind, outcome events.State, reason events.Reason, message string) {
	s.Outcome = outcome
	s.enter(events.StateStopping, 0, reason, message)
	if !s.allEnded() {
		s.emit(kind)
	}
	s.endIfGone()
}

func (s *step) endIfGone() {
	switch {
	case !s.allEnded():
	case s.Outcome == events.StateQueued:
		s.requeue()
	default:
		s.finish(s.Outcome, s.Reason, s.Message)
	}
}

// requeue begins the next attempt. Only a failure spends a restart.
func (s *step) requeue() {
	s.Attempt++
	data := s.emit(events.Requeued)
	data.FirstFailure = s.firstFailure()
	for _, cluster := range s.Clusters {
		s.PastClusters = with(s.PastClusters, cluster)
	}
	if s.FirstFailure != nil && s.Reason != events.ReasonPreempted {
		s.FailedOn = append(slices.Clone(s.FailedOn[max(0, len(s.FailedOn)+1-failuresKept):]), s.Members[*s.FirstFailure].Slot)
	}
	s.Run = Run{}
	if s.Adopted() {
		s.countNeeded()
	}
	count, what := &s.Restarts, fmt.Sprintf("restart %d of %d", s.Restarts+1, s.MaxRestarts)
	switch s.Reason {
	case events.ReasonPreempted, events.ReasonNewPods:
		s.queue()
		return
	case events.ReasonLostRace: // with no pause, a kubelet that always refuses would be asked without end
		count, what = &s.LostRaces, "a new placement"
	}
	backoff := min(firstBackoff<<min(*count, 16), maxBackoff)
	*count++
	s.enter(events.StateQueued, backoff, events.ReasonBackoff, fmt.Sprintf("%s follows a pause of %s, because %s", what, backoff, s.Message))
	data.Deadline = s.Deadline
}

func (s *step) finish(state events.State, reason events.Reason, message string) {
	s.enter(state, 0, reason, message)
	s.FinishedAt = s.lastEnd()
	data := s.emit(events.Kind(state))
	data.Labels, data.DurationSeconds = map[string]string{}, new(float64)
	maps.Copy(data.Labels, s.Labels)
	if !s.StartedAt.IsZero() {
		*data.DurationSeconds = max(0, s.FinishedAt.Sub(s.StartedAt).Round(time.Millisecond).Seconds())
	}
	if state == events.StateFailed {
		data.FirstFailure = s.firstFailure()
	}
}

func (s *step) firstFailure() *events.Member {
	if s.FirstFailure == nil {
		return nil
	}
	return new(s.Describe(*s.FirstFailure))
}
