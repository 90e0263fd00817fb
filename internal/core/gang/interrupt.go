package gang

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Cancel ends the gang, in whatever attempt.
type Cancel struct{}

func (Cancel) apply(s *step) bool {
	const message = "cancelled on request"
	switch {
	case s.State == "":
		return false
	case !s.HoldsRoom():
		s.finish(events.StateCancelled, events.ReasonCancelled, message)
	case s.State == events.StateStopping && s.Outcome.Final():
		return false // its end is already decided
	default:
		s.stop(events.Stopping, events.StateCancelled, events.ReasonCancelled, message)
	}
	return true
}

// Preempt takes room from a gang. If Ranks names only extras, they stop and the
// gang goes on. Otherwise every member stops.
type Preempt struct {
	Attempt int   `json:"attempt"`
	Ranks   []int `json:"ranks,omitempty"`
	// Pods, if set, are the UIDs that go with the ranks. A rank that has passed to
	// another Pod since is spared.
	Pods []string `json:"pods,omitempty"`
	// By is the id of the gang that takes the room, if any.
	By      string `json:"by,omitempty"`
	Message string `json:"message"`
}

func (in Preempt) apply(s *step) bool {
	if !s.in(in.Attempt, events.StatePlaced, events.StateBinding, events.StateRunning) ||
		slices.ContainsFunc(in.Ranks, func(rank int) bool { return rank < 0 || rank >= len(s.Members) }) {
		return false
	}
	var ranks []int
	for i, rank := range in.Ranks {
		if i >= len(in.Pods) || in.Pods[i] == s.Members[rank].Pod.UID {
			ranks = append(ranks, rank)
		}
	}
	if len(in.Ranks) == 0 || slices.ContainsFunc(ranks, func(rank int) bool { return !s.Members[rank].Extra }) {
		outcome := events.StateFailed
		if s.OnPreemption == model.Requeue {
			outcome = events.StateQueued
		}
		s.PreemptedBy = in.By
		s.stop(events.Preempting, outcome, events.ReasonPreempted, in.Message)
		return true
	}

	n := 0
	for _, rank := range ranks {
		if m := &s.Members[rank]; !m.Preempted && !m.State.Ended() {
			m.Preempted = true
			n++
		}
	}
	if n == 0 {
		return false
	}
	data := s.emit(events.Preempting)
	data.Reason, data.PreemptedBy = events.ReasonPreempted, in.By
	data.Message = fmt.Sprintf("%s (%d of its extras; the gang goes on)", clip(in.Message, maxMessage), n)
	return true
}

// Expire says that a deadline has come. It names the deadline, so that neither
// a stale timer nor a slow clock matters.
type Expire struct {
	Deadline time.Time `json:"deadline"`
}

func (in Expire) apply(s *step) bool {
	if s.Deadline.IsZero() || !s.Deadline.Equal(in.Deadline) {
		return false
	}
	switch {
	case s.Reason == events.ReasonBackoff:
		s.queue()
	case s.Adopted() && !s.HoldsRoom():
		s.timeOut()
	case s.Adopted() && (s.FullyBound() || s.allEnded()):
		s.giveUpGaps()
	case s.State == events.StateWaiting:
		s.finish(events.StateFailed, events.ReasonAssemblyTimeout,
			fmt.Sprintf("only %d of %d members were submitted within %s", s.Present(), s.Size, s.AssemblyTimeout))
	case s.State == events.StateRunning:
		s.failAtLimit()
	case s.FullyBound(): // see [Stalled]
		s.Deadline = time.Time{}
	case s.now.Sub(s.Deadline) > overdue:
		s.undoStart(events.ReasonLostRace, "its start was cut short while Muster was down")
	default:
		message := fmt.Sprintf("the minimum did not start within %s of being placed", s.StartTimeout)
		if rank := s.earliest(func(m *Member) bool { return !m.Extra && !m.Started && m.Message != "" }); rank >= 0 {
			message += ": " + s.failure(rank)
		} else if s.Message != "" {
			message += ": " + s.Message
		}
		s.undoStart(events.ReasonStartTimeout, message)
	}
	return true
}

// Abandon says that no more members or nodes will come. A gang that waits for
// either fails.
type Abandon struct{}

func (Abandon) apply(s *step) bool {
	switch {
	case s.State == events.StateWaiting:
		s.finish(events.StateFailed, events.ReasonAssemblyTimeout, fmt.Sprintf("only %d of %d members were submitted", s.Present(), s.Size))
	case s.InLine() && s.Reason.Lasting() && s.Reason != events.ReasonNodesAvoided && s.Message != model.ClaimsUnread:
		s.finish(events.StateFailed, s.Reason, s.Message)
	default:
		return false
	}
	return true
}
