package gang

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// Input is something that happened to a gang.
type Input interface {
	// apply changes the step's record and reports whether the input matched.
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
	if !in.apply(&s) {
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

// step is one transition in the making.
type step struct {
	Record
	now time.Time
}

// in reports whether the gang is in that attempt and one of the states.
func (s *step) in(attempt int, states ...events.State) bool {
	return s.Attempt == attempt && slices.Contains(states, s.State)
}

// enter moves to a state, which runs out after timeout unless that is 0.
func (s *step) enter(state events.State, timeout time.Duration, reason events.Reason, message string) {
	s.State, s.Reason, s.Message, s.Deadline = state, reason, clip(message, maxMessage), time.Time{}
	if timeout > 0 {
		s.Deadline = s.now.Add(timeout)
	}
}

// emit adds an event, and returns its data for the caller to add to.
func (s *step) emit(kind events.Kind) *events.Gang {
	s.LastEvent++
	s.Outbox = append(s.Outbox, Event{Kind: kind, Sequence: s.LastEvent, Time: s.now, Data: events.Gang{
		Queue: s.Queue, Name: s.Name, JobSet: s.JobSet, OtherJobSets: s.OtherJobSets, Pool: s.Pool, Attempt: s.Attempt,
		Size: s.Size, Min: s.Min(), Reason: s.Reason, Message: s.Message,
		Workload: s.Workload, Clusters: s.Clusters, PreemptedBy: s.PreemptedBy, SlurmJobID: s.SlurmJobID(),
	}})
	return &s.Outbox[len(s.Outbox)-1].Data
}

// These bounds keep the largest event under NATS's 1 MiB, even when JSON
// escapes every byte of every message.
const (
	maxMessage       = 2000
	maxMemberMessage = 300
	maxOtherJobSets  = 16
	membersPerEvent  = 400
)

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}

// with returns a copy of list that has the item.
func with(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(slices.Clip(list), item)
}
