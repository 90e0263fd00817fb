package gang

import (
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Wait gives the reason why a gang in line cannot be placed, or why the joiners of a started gang cannot.
// It applies only when it has something new to say, so that a long wait does not flood the events.
type Wait struct {
	Attempt int           `json:"attempt"`
	Reason  events.Reason `json:"reason"`
	Message string        `json:"message"`
	events.Outlook
	Pods WaitingPods `json:"pods,omitzero"`
}

func (in Wait) apply(s *step) bool {
	if s.Attempt != in.Attempt {
		return false
	}
	message := truncate(in.Message, maxMessage)
	// Slurm gives a reason at once, but an expected start only after its backfill has run.
	hasSlurmEstimate := s.Placeholder != nil && !in.EstimatedStart.IsZero()
	isFirstSlurmEstimate := hasSlurmEstimate && !s.Estimated
	switch {
	case s.InLine() && (in.Reason != s.Reason || !in.Pods.Equal(s.WaitingPods) || isFirstSlurmEstimate):
		s.Reason, s.Message = in.Reason, message
		s.Estimated = hasSlurmEstimate
		s.WaitingPods = in.Pods
	case (in.Reason != s.JoinWait.Reason || !in.Pods.Equal(s.JoinWait.Pods)) && len(s.Joiners()) > 0:
		s.JoinWait = Wait{Reason: in.Reason, Message: message, Pods: in.Pods}
	default:
		return false
	}
	data := s.emit(events.Unschedulable)
	data.Reason, data.Message = in.Reason, message
	data.Outlook = in.Outlook
	return true
}

// Obstacle is what keeps a member with these needs from being placed, however much room there is.
// It is the zero Wait if nothing does.
func Obstacle(needs *model.Needs) Wait {
	switch {
	case needs.Unsupported != "":
		return Wait{Reason: events.ReasonUnsupportedConstraint, Message: needs.Unsupported}
	case needs.Awaited != "":
		return Wait{Reason: events.ReasonClaimsNotReady, Message: needs.Awaited}
	default:
		return Wait{}
	}
}
