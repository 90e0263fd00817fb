package gang

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-scheduler/muster/events"
)

// Input is something that happened to a gang.
type Input interface {
	// apply changes the step's record, and reports whether the input applied. If it did not, the step is discarded.
	apply(s *step) bool
}

// Apply returns the record that follows r, with the transition's events as its
// Outbox. If the input does not apply, it returns r itself and false.
func Apply(r Record, in Input, now time.Time) (Record, bool) {
	if r.State.Final() {
		return r, false
	}
	s := step{Record: r, now: now.UTC()}
	s.Outbox = nil
	s.Members = slices.Clone(r.Members)
	applied := in.apply(&s)
	if !applied {
		return r, false
	}
	if s.State != r.State || s.Attempt != r.Attempt {
		s.Since = s.now
	}
	return s.Record, true
}

// NoChange is the input that never applies.
type NoChange struct{}

func (NoChange) apply(*step) bool { return false }

// step is one transition in the making. Members is its own copy. Every other slice is
// shared with the caller's record, and must be cloned before it is changed.
type step struct {
	Record
	now time.Time
}

// isIn reports whether the gang is in that attempt, and in one of the states.
func (r *Record) isIn(attempt int, states ...events.State) bool {
	return r.Attempt == attempt && slices.Contains(states, r.State)
}

// enter moves to a state, with no deadline and no hold.
func (s *step) enter(state events.State, reason events.Reason, message string) {
	s.State = state
	s.Reason = reason
	s.Message = truncate(message, maxMessage)
	s.Deadline = time.Time{}
	s.Hold = Hold{}
}

// expireAfter sets the deadline. A timeout of 0 sets none.
func (s *step) expireAfter(timeout time.Duration) {
	if timeout > 0 {
		s.Deadline = s.now.Add(timeout)
	}
}

// appendNew returns the list with the item in it, and never writes to the list that it is given.
func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(slices.Clip(list), item)
}

// equal takes an empty slice or map for nil, since a record has been through JSON and an input may not have.
func equal[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }
