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

// timingDependentKinds are the kinds of event that a gang may or may not have, depending on timing.
var timingDependentKinds = []events.Kind{events.Waiting, events.Unschedulable, events.Members, events.Joining}

// EventLog collects an installation's events. It fails the test if a gang's events have a gap, or go on after the final event.
//
// Its methods take a gang either by id, or as QUEUE/NAME, which means the newest gang of that name.
type EventLog struct {
	t testing.TB

	mu         sync.Mutex
	gangEvents []events.Event
	nodeEvents []events.Event
}

// FollowEvents collects every event, from the first, until the test ends. A service must have started.
func (m *Muster) FollowEvents() *EventLog {
	t := m.t
	t.Helper()
	subscriber, err := client.New(testkit.Connect(t, m.natsURL))
	require.NoError(t, err)
	log := &EventLog{t: t}
	var watching sync.WaitGroup
	watching.Go(func() {
		err := subscriber.Watch(t.Context(), client.Filter{Replay: true}, log.add)
		if t.Context().Err() == nil {
			t.Errorf("follow the events: %v", err)
		}
	})
	t.Cleanup(func() {
		watching.Wait()
		if t.Failed() {
			t.Logf("Muster's events:\n%s", log)
		}
	})
	return log
}

func (l *EventLog) add(event events.Event) error {
	earlier := l.Of(event.Subject)
	l.mu.Lock()
	defer l.mu.Unlock()
	if event.Node != nil {
		l.nodeEvents = append(l.nodeEvents, event)
	}
	if event.Gang == nil {
		return nil
	}
	l.gangEvents = append(l.gangEvents, event)
	if event.Sequence != len(earlier)+1 || hasEnded(earlier) {
		return fmt.Errorf("gang %s has event %d, %s, out of turn", event.Subject, event.Sequence, event.Kind)
	}
	return nil
}

func hasEnded(gangEvents []events.Event) bool {
	return len(gangEvents) > 0 && gangEvents[len(gangEvents)-1].Kind.Final()
}

// Of returns a gang's events so far.
func (l *EventLog) Of(gang string) []events.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := gang
	for _, event := range l.gangEvents {
		if event.Sequence == 1 && event.Gang.Queue+"/"+event.Gang.Name == gang {
			id = event.Subject
		}
	}
	return slices.DeleteFunc(slices.Clone(l.gangEvents), func(event events.Event) bool { return event.Subject != id })
}

// Kinds returns the kinds of a gang's events so far. It omits the kinds that depend on timing, and lists a run of one kind only once.
func (l *EventLog) Kinds(gang string) []events.Kind {
	var kinds []events.Kind
	for _, event := range l.Of(gang) {
		if !slices.Contains(timingDependentKinds, event.Kind) {
			kinds = append(kinds, event.Kind)
		}
	}
	return slices.Compact(kinds)
}

// Await waits for a gang's first event of a kind.
func (l *EventLog) Await(gang string, kind events.Kind) events.Event {
	l.t.Helper()
	return l.awaitMatch(gang, string(kind), func(event events.Event) bool { return event.Kind == kind })
}

// AwaitAttempt waits for the running event of one of a gang's attempts.
func (l *EventLog) AwaitAttempt(gang string, attempt int) events.Event {
	l.t.Helper()
	return l.awaitMatch(gang, fmt.Sprint("running attempt ", attempt), func(event events.Event) bool {
		return event.Kind == events.Running && event.Gang.Attempt == attempt
	})
}

// AwaitNode waits for a node's first event of a kind.
func (l *EventLog) AwaitNode(name string, kind events.Kind) *events.Node {
	l.t.Helper()
	var found *events.Node
	Eventually(l.t, func(c assert.TestingT) {
		l.mu.Lock()
		defer l.mu.Unlock()
		i := slices.IndexFunc(l.nodeEvents, func(event events.Event) bool { return event.Node.Name == name && event.Kind == kind })
		if assert.NotEqual(c, -1, i, "node %s has no %s event", name, kind) {
			found = l.nodeEvents[i].Node
		}
	})
	return found
}

func (l *EventLog) awaitMatch(gang, description string, matches func(events.Event) bool) events.Event {
	l.t.Helper()
	var found events.Event
	Eventually(l.t, func(c assert.TestingT) {
		gangEvents := l.Of(gang)
		if i := slices.IndexFunc(gangEvents, matches); i >= 0 {
			found = gangEvents[i]
			return
		}
		assert.Failf(c, "an event is missing", "%s: %s", gang, description)
		if !hasEnded(gangEvents) {
			return
		}
		// An ended gang's name may yet be used by another gang. Its id cannot, so waiting on for an id is pointless.
		if final := gangEvents[len(gangEvents)-1]; final.Subject == gang {
			l.t.Fatalf("%s has ended as %s, with no event for: %s", gang, final.Kind, description)
		}
	})
	return found
}

// String returns a line for each gang event.
func (l *EventLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var text strings.Builder
	for _, event := range l.gangEvents {
		gang := event.Gang
		fmt.Fprintf(&text, "%s %s %s/%s #%d %s %s %s",
			event.Time.Format("15:04:05.000"), event.Subject, gang.Queue, gang.Name, gang.Attempt, event.Kind, gang.Reason, gang.Message)
		for _, member := range gang.Members {
			fmt.Fprintf(&text, " [%d %s %s on %s]", member.Rank, member.Pod, member.State, member.Node)
		}
		text.WriteString("\n")
	}
	return text.String()
}
