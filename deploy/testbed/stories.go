//go:build e2e

package testbed

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// Stories are the gang events of an installation. They fail the test if a gang's
// have a gap, or go on after its end.
type Stories struct {
	t   testing.TB
	mu  sync.Mutex
	all []events.Event
	// nodes are the events about nodes, which belong to no story.
	nodes []events.Event
}

// Follow reads every event, from the first. A service must have started.
func (m *Muster) Follow() *Stories {
	t := m.t
	t.Helper()
	subscriber, err := client.New(testkit.Connect(t, m.url))
	require.NoError(t, err)
	s := &Stories{t: t}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := subscriber.Watch(t.Context(), client.Filter{Replay: true}, s.add); t.Context().Err() == nil {
			t.Errorf("follow the events: %v", err)
		}
	}()
	t.Cleanup(func() {
		<-done
		if t.Failed() {
			t.Logf("Muster's events:\n%s", s)
		}
	})
	return s
}

func (s *Stories) add(e events.Event) error {
	before := s.Of(e.Subject)
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.Node != nil {
		s.nodes = append(s.nodes, e)
	}
	if e.Gang == nil {
		return nil
	}
	s.all = append(s.all, e)
	if e.Sequence != len(before)+1 || len(before) > 0 && before[len(before)-1].Kind.Final() {
		return fmt.Errorf("gang %s has event %d, %s, out of turn", e.Subject, e.Sequence, e.Kind)
	}
	return nil
}

// Of is the story so far of a gang's id, or of the newest gang of a QUEUE/NAME.
func (s *Stories) Of(gang string) (story []events.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := gang
	for _, e := range s.all {
		if e.Sequence == 1 && e.Gang.Queue+"/"+e.Gang.Name == gang {
			id = e.Subject
		}
	}
	return slices.DeleteFunc(slices.Clone(s.all), func(e events.Event) bool { return e.Subject != id })
}

// Kinds is the outline of a story, without the events that depend on timing.
func (s *Stories) Kinds(gang string) (kinds []events.Kind) {
	for _, e := range s.Of(gang) {
		if !slices.Contains([]events.Kind{events.Waiting, events.Unschedulable, events.Members, events.Joining}, e.Kind) {
			kinds = append(kinds, e.Kind)
		}
	}
	return slices.Compact(kinds)
}

// Await waits for a gang's first event of a kind.
func (s *Stories) Await(gang string, kind events.Kind) events.Event {
	s.t.Helper()
	return s.await(gang, string(kind), func(e events.Event) bool { return e.Kind == kind })
}

// AwaitAttempt waits for an attempt to be running.
func (s *Stories) AwaitAttempt(gang string, attempt int) events.Event {
	s.t.Helper()
	return s.await(gang, fmt.Sprint("running attempt ", attempt), func(e events.Event) bool { return e.Kind == events.Running && e.Gang.Attempt == attempt })
}

// AwaitNode waits for a node's first event of a kind.
func (s *Stories) AwaitNode(name string, kind events.Kind) (found *events.Node) {
	s.t.Helper()
	Eventually(s.t, func(c assert.TestingT) {
		s.mu.Lock()
		defer s.mu.Unlock()
		i := slices.IndexFunc(s.nodes, func(e events.Event) bool { return e.Node.Name == name && e.Kind == kind })
		if assert.NotEqual(c, -1, i, "node %s has no %s event", name, kind) {
			found = s.nodes[i].Node
		}
	})
	return found
}

func (s *Stories) await(gang, what string, match func(events.Event) bool) (found events.Event) {
	s.t.Helper()
	Eventually(s.t, func(c assert.TestingT) {
		story := s.Of(gang)
		if i := slices.IndexFunc(story, match); i >= 0 {
			found = story[i]
			return
		}
		assert.Failf(c, "an event is missing", "%s: %s", gang, what)
		// A name may yet get another gang, and an id cannot.
		if n := len(story); n > 0 && story[n-1].Subject == gang && story[n-1].Kind.Final() {
			s.t.Fatalf("%s has ended as %s, with no event for: %s", gang, story[n-1].Kind, what)
		}
	})
	return found
}

func (s *Stories) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var text strings.Builder
	for _, e := range s.all {
		fmt.Fprintf(&text, "%s %s %s/%s #%d %s %s %s", e.Time.Format("15:04:05.000"), e.Subject, e.Gang.Queue, e.Gang.Name, e.Gang.Attempt, e.Kind, e.Gang.Reason, e.Gang.Message)
		for _, m := range e.Gang.Members {
			fmt.Fprintf(&text, " [%d %s %s on %s]", m.Rank, m.Pod, m.State, m.Node)
		}
		text.WriteString("\n")
	}
	return text.String()
}
