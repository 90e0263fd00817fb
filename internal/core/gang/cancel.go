package gang

import (
	"fmt"

	"github.com/muster-scheduler/muster/events"
)

// Cancel ends the gang, in whatever attempt it is.
type Cancel struct{}

func (Cancel) apply(s *step) bool {
	const message = "cancelled on request"
	switch {
	case !s.Exists():
		return false
	case !s.HoldsRoom():
		s.finish(events.StateCancelled, events.ReasonCancelled, message)
	case s.State == events.StateStopping && s.Outcome.Final():
		return false // its end is already decided
	default:
		s.stop(events.StateCancelled, events.ReasonCancelled, message)
	}
	return true
}

// Abandon says that no more members or nodes will ever come, as under muster run. A gang that waits for either fails.
type Abandon struct{}

func (Abandon) apply(s *step) bool {
	// Nodes that are avoided after a kubelet's refusal come back by themselves.
	waitsForOtherNodes := s.InLine() && s.Reason.Lasting() && s.Reason != events.ReasonNodesAvoided
	switch {
	case s.State == events.StateWaiting:
		s.finish(events.StateFailed, events.ReasonAssemblyTimeout, fmt.Sprintf("only %d of %d members were submitted", s.Present(), s.Size))
	case waitsForOtherNodes:
		s.finish(events.StateFailed, s.Reason, s.Message)
	default:
		return false
	}
	return true
}
