package check

import (
	"reflect"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// noStep is a gang's step before its first event.
const noStep events.Kind = ""

var stepsHoldingRoom = []events.Kind{events.Placed, events.Binding, events.Bound, events.Running, events.Stopping}

// allowedSteps lists, for a kind of event, the steps at which a gang may have such an event. A gang's step is the
// kind of its latest event for which isStep is true. A kind that is not listed, such as failed, may come at any step.
var allowedSteps = map[events.Kind][]events.Kind{
	events.Waiting:       {noStep, events.Waiting},
	events.Queued:        {noStep, events.Waiting, events.Requeued},
	events.Unschedulable: {events.Queued},
	events.Placed:        {events.Queued},
	events.Binding:       {events.Placed},
	events.Bound:         {events.Placed, events.Binding},
	events.Running:       {events.Bound},
	events.Members:       stepsHoldingRoom,
	events.Joining:       nil,
	events.Preempting:    stepsHoldingRoom,
	events.Stopping:      stepsHoldingRoom,
	events.Requeued:      stepsHoldingRoom,
	events.Succeeded:     {events.Running},
}

// furtherWorkloadSteps adds to allowedSteps for a workload's gang, whose Pods come and go, and whose workload may end at any time.
var furtherWorkloadSteps = map[events.Kind][]events.Kind{
	events.Waiting:       {events.Queued, events.Requeued},
	events.Queued:        {events.Queued},
	events.Unschedulable: {events.Bound, events.Running},
	events.Joining:       {events.Bound, events.Running},
	events.Succeeded:     {events.Waiting, events.Queued},
}

// isStep reports whether an event of the kind moves its gang on. Preempting does not, since it may concern only extras.
func isStep(kind events.Kind) bool {
	return kind != events.Unschedulable && kind != events.Members && kind != events.Joining && kind != events.Preempting
}

// checkEventOrder checks that a gang's events are numbered from 1 with no gap and stored in order, that a repeat
// is the same event, that each event may follow the one before, and that nothing follows the final event.
func (c *checker) checkEventOrder() {
	eventsByID := make(map[string]events.Event, len(c.Events))
	for _, gang := range c.gangs {
		c.countIf("stories", len(gang.events) > 0)
		if len(gang.events) == 0 {
			continue
		}
		consecutive := c.checkNumbering(gang)
		if consecutive {
			c.checkSteps(gang)
		}
		for _, stored := range gang.events {
			event := stored.Event
			if other, taken := eventsByID[event.ID]; taken {
				c.violation(gang.id, "event %d has the id of event %d of %s", event.Sequence, other.Sequence, other.Subject)
			}
			eventsByID[event.ID] = event
		}
	}
}

// checkNumbering checks the events in the stream's order. It returns false at the first gap.
func (c *checker) checkNumbering(gang *gangHistory) (consecutive bool) {
	var distinct []*history.Event
	for _, stored := range gang.streamEvents {
		c.count("events")
		number, expected := stored.Event.Sequence, len(distinct)+1
		isRepeat := number >= 1 && number < expected
		c.countIf("repeats", isRepeat)
		switch {
		case isRepeat:
			c.checkRepeat(gang, distinct[number-1], stored)
		case number == expected:
			distinct = append(distinct, stored)
		default:
			c.violation(gang.id, "event %d, at %d in the stream, comes where event %d should", number, stored.Seq, expected)
			return false
		}
	}
	return true
}

func (c *checker) checkRepeat(gang *gangHistory, original, repeat *history.Event) {
	if !reflect.DeepEqual(original.Event, repeat.Event) {
		c.violation(gang.id, "two events numbered %d differ: %s at %d in the stream, and %s at %d",
			repeat.Event.Sequence, original.Event.Kind, original.Seq, repeat.Event.Kind, repeat.Seq)
	}
}

// progress is where a gang stands after some of its events.
type progress struct {
	step    events.Kind
	attempt int
	// stoppingAtTimeLimit is set while a running gang stops for its time limit.
	stoppingAtTimeLimit bool
}

func (p progress) allows(event events.Event) bool {
	kind := event.Kind
	if event.Gang.Workload != nil && slices.Contains(furtherWorkloadSteps[kind], p.step) {
		return true
	}
	// The members may turn out to have succeeded before the time limit.
	if kind == events.Succeeded && p.stoppingAtTimeLimit {
		return true
	}
	steps, restricted := allowedSteps[kind]
	return !restricted || slices.Contains(steps, p.step)
}

func (p progress) after(event events.Event) progress {
	if !isStep(event.Kind) {
		return p
	}
	next := progress{step: event.Kind, attempt: p.attempt}
	if event.Kind == events.Requeued {
		next.attempt++
	}
	if p.step == events.Running && event.Kind == events.Stopping {
		next.stoppingAtTimeLimit = event.Gang.Reason == events.ReasonTimeLimitExceeded
	}
	return next
}

// checkSteps reports only the first event that is out of place, since the later ones would all follow from that.
func (c *checker) checkSteps(gang *gangHistory) {
	first := gang.firstEvent().Gang
	current := progress{step: noStep, attempt: 1}
	for _, stored := range gang.events {
		event := stored.Event
		next := current.after(event)
		switch {
		case current.step.Final():
			c.violation(gang.id, "event %d, %s, follows the final event", event.Sequence, event.Kind)
			return
		case !current.allows(event):
			c.violation(gang.id, "event %d, %s, cannot follow %q", event.Sequence, event.Kind, current.step)
			return
		case event.Gang.Attempt != next.attempt:
			c.violation(gang.id, "event %d, %s, is of attempt %d, during attempt %d", event.Sequence, event.Kind, event.Gang.Attempt, next.attempt)
			return
		case event.Gang.Queue != first.Queue || event.Gang.Name != first.Name:
			c.violation(gang.id, "event %d is about %s/%s, and the first about %s/%s",
				event.Sequence, event.Gang.Queue, event.Gang.Name, first.Queue, first.Name)
			return
		}
		current = next
	}
}
