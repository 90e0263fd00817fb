package gang

import (
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// maxTimerDelay is more than any timer is late while the services are up.
const maxTimerDelay = 5 * time.Second

// Expire says that a deadline has come. It names the deadline, so that neither a stale timer nor a slow clock matters.
// What the deadline stands for follows from the gang's state.
type Expire struct {
	Deadline time.Time `json:"deadline"`
}

func (in Expire) apply(s *step) bool {
	if s.Deadline.IsZero() || !s.Deadline.Equal(in.Deadline) {
		return false
	}
	switch {
	case s.OnHold():
		s.liftHold()
	case !s.HoldsRoom():
		s.source().expireUnplaced(s)
	case s.FillsGaps() && (s.FullyBound() || s.allEnded()):
		s.expireGaps()
	case s.State == events.StateRunning:
		s.failAtTimeLimit()
	case s.FullyBound():
		s.Deadline = time.Time{} // no timer ends a start whose members are on their nodes; see [Stalled]
	case s.timerIsLate():
		s.undoStart(events.ReasonLostRace, "its start was cut short while Muster was down")
	default:
		s.undoStart(events.ReasonStartTimeout, s.startTimeoutMessage())
	}
	return true
}

// timerIsLate reports whether the deadline passed so long ago that Muster must have been down.
func (s *step) timerIsLate() bool { return s.now.Sub(s.Deadline) > maxTimerDelay }

func (r *Record) startTimeoutMessage() string {
	message := fmt.Sprintf("the minimum did not start within %s of being placed", r.StartTimeout)
	rank := r.firstToEnd(func(m *Member) bool { return m.needed() && !m.Started && m.Message != "" })
	switch {
	case rank != noRank:
		return message + ": " + r.failureMessage(rank)
	case r.Message != "":
		return message + ": " + r.Message
	default:
		return message
	}
}
