package gang

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// The pause before a new attempt doubles from firstBackoff up to maxBackoff.
const (
	firstBackoff = time.Second
	maxBackoff   = 5 * time.Minute
)

// maxFailedOn is how many of the nodes where it failed a restart tries to avoid.
const maxFailedOn = 4

func (s *step) failForMember(rank int) {
	s.failAttempt(cmp.Or(s.Members[rank].Reason, events.ReasonMemberFailed), s.failureMessage(rank))
}

// failAttempt stops the attempt. The gang fails with it, unless its policy is to restart and a restart is left.
func (s *step) failAttempt(reason events.Reason, message string) {
	wantsRestart := s.OnMemberFailure == model.RestartGang && reason != events.ReasonTimeLimitExceeded
	switch {
	case !wantsRestart:
		s.stop(events.StateFailed, reason, message)
	case s.Restarts < s.MaxRestarts:
		s.stop(events.StateQueued, reason, message)
	default:
		s.stop(events.StateFailed, reason, message+fmt.Sprintf(" (no restart is left of %d)", s.MaxRestarts))
	}
}

// stop asks for every member to be stopped. The gang moves to the outcome, a final state or queued, once they are gone.
func (s *step) stop(outcome events.State, reason events.Reason, message string) {
	s.stopWithEvent(events.Stopping, outcome, reason, message)
}

func (s *step) stopWithEvent(kind events.Kind, outcome events.State, reason events.Reason, message string) {
	s.Outcome = outcome
	s.enter(events.StateStopping, reason, message)
	if !s.allEnded() {
		s.emit(kind)
	}
	s.endAttemptIfGone()
}

func (s *step) endAttemptIfGone() {
	if !s.allEnded() {
		return
	}
	if s.Outcome == events.StateQueued {
		s.requeue()
	} else {
		s.finish(s.Outcome, s.Reason, s.Message)
	}
}

// requeue begins the next attempt. Only a failure spends a restart.
func (s *step) requeue() {
	s.Attempt++
	requeued := s.emit(events.Requeued)
	requeued.FirstFailure = s.describeFirstFailure()
	s.rememberAttempt()
	if s.Reason == events.ReasonNewPods && !s.anyMember((*Member).endedWithoutSuccess) {
		s.NextPodsAt = s.now
	}
	s.Run = Run{}
	s.source().resetRoles(s)

	switch s.Reason {
	case events.ReasonPreempted, events.ReasonNewPods:
		s.source().queue(s)
	case events.ReasonLostRace: // with no pause, a kubelet that always refuses would be asked without end
		s.backOff("a new placement", s.LostRaces)
		s.LostRaces++
	default:
		s.backOff(fmt.Sprintf("restart %d of %d", s.Restarts+1, s.MaxRestarts), s.Restarts)
		s.Restarts++
	}
}

// rememberAttempt keeps what later attempts need to know of the one that has ended.
func (s *step) rememberAttempt() {
	for _, cluster := range s.Clusters {
		s.PastClusters = appendNew(s.PastClusters, cluster)
	}
	if s.FirstFailure == nil || s.Reason == events.ReasonPreempted {
		return
	}
	failedOn := append(slices.Clone(s.FailedOn), s.Members[*s.FirstFailure].Slot)
	s.FailedOn = failedOn[max(0, len(failedOn)-maxFailedOn):]
}

// backOff puts the gang on hold before its next attempt, for longer with each earlier backoff of the same kind.
func (s *step) backOff(nextAttempt string, earlierBackoffs int) {
	pause := doubled(firstBackoff, earlierBackoffs, maxBackoff)
	message := fmt.Sprintf("%s follows a pause of %s, because %s", nextAttempt, pause, s.Message)
	s.putOnHold(Hold{Kind: HoldBackoff, Until: s.now.Add(pause)}, events.ReasonBackoff, message)
	s.attachDeadline()
}

// doubled doubles a pause that many times, up to a limit.
func doubled(pause time.Duration, times int, limit time.Duration) time.Duration {
	const mostBeforeOverflow = 16
	return min(pause<<min(times, mostBeforeOverflow), limit)
}

// finish moves to a final state, and emits the gang's final event.
func (s *step) finish(state events.State, reason events.Reason, message string) {
	s.enter(state, reason, message)
	s.FinishedAt = s.lastEnd()
	seconds := 0.0
	if !s.StartedAt.IsZero() {
		seconds = max(0, s.FinishedAt.Sub(s.StartedAt).Round(time.Millisecond).Seconds())
	}
	data := s.emit(events.Kind(state))
	data.DurationSeconds = &seconds
	data.Labels = map[string]string{} // a final event has them even if there are none
	maps.Copy(data.Labels, s.Labels)
	if state == events.StateFailed {
		data.FirstFailure = s.describeFirstFailure()
	}
}

func (r *Record) describeFirstFailure() *events.Member {
	if r.FirstFailure == nil {
		return nil
	}
	return new(r.Describe(*r.FirstFailure))
}
