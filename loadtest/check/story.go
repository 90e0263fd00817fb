package check

import (
	"reflect"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

var holdingRoom = []events.Kind{events.Placed, events.Binding, events.Bound, events.Running, events.Stopping}

// follows gives the steps that an event may come after. A gang may fail or be cancelled after
// any. Unschedulable, members and preempting are not steps: the last may be about extras alone.
var follows = map[events.Kind][]events.Kind{
	events.Waiting:       {"", events.Waiting},
	events.Queued:        {"", events.Waiting, events.Requeued},
	events.Unschedulable: {events.Queued},
	events.Placed:        {events.Queued},
	events.Binding:       {events.Placed},
	events.Bound:         {events.Placed, events.Binding},
	events.Running:       {events.Bound},
	events.Members:       holdingRoom,
	events.Preempting:    holdingRoom,
	events.Stopping:      holdingRoom,
	events.Requeued:      holdingRoom,
	events.Succeeded:     {events.Running},
}

// oneStory: a gang's events are numbered from 1 with no gap and in order, a repeat is
// the same event, and one final event ends them.
func oneStory(w *world, f *Finding) {
	ids := make(map[string]*history.Event, len(w.Events))
	for _, g := range w.gangs {
		if f.saw("stories", len(g.stored) > 0) && checkNumbers(f, g) {
			checkPlot(f, g)
		}
		for _, e := range g.story {
			if other := ids[e.Event.ID]; other != nil {
				f.breach(g.id, "event %d has the id of event %d of %s", e.Event.Sequence, other.Event.Sequence, other.Event.Subject)
			}
			ids[e.Event.ID] = e
		}
	}
}

func checkNumbers(f *Finding, g *gang) bool {
	var told []*history.Event
	for _, e := range g.stored {
		f.saw("events", true)
		switch n := e.Event.Sequence; {
		case !f.saw("repeats", n >= 1 && n <= len(told)):
			if n != len(told)+1 {
				f.breach(g.id, "event %d, at %d in the stream, comes where event %d should", n, e.Seq, len(told)+1)
				return false
			}
			told = append(told, e)
		case !reflect.DeepEqual(told[n-1].Event, e.Event):
			f.breach(g.id, "two events numbered %d differ: %s at %d in the stream, and %s at %d", n, told[n-1].Event.Kind, told[n-1].Seq, e.Event.Kind, e.Seq)
		}
	}
	return true
}

func checkPlot(f *Finding, g *gang) {
	var step events.Kind
	// overdue is set while it stops for its time limit. Its members may yet prove to have succeeded in time.
	var overdue bool
	attempt, first := 1, g.story[0].Event.Gang
	for _, stored := range g.story {
		e := stored.Event
		if e.Kind == events.Requeued {
			attempt++
		}
		switch after, ruled := follows[e.Kind]; {
		case step.Final():
			f.breach(g.id, "event %d, %s, follows the final event", e.Sequence, e.Kind)
		case ruled && !slices.Contains(after, step) && (e.Kind != events.Succeeded || !overdue):
			f.breach(g.id, "event %d, %s, cannot follow %q", e.Sequence, e.Kind, step)
		case e.Gang.Attempt != attempt:
			f.breach(g.id, "event %d, %s, is of attempt %d, during attempt %d", e.Sequence, e.Kind, e.Gang.Attempt, attempt)
		case e.Gang.Queue != first.Queue || e.Gang.Name != first.Name:
			f.breach(g.id, "event %d is about %s/%s, and the first about %s/%s", e.Sequence, e.Gang.Queue, e.Gang.Name, first.Queue, first.Name)
		default:
			if e.Kind != events.Unschedulable && e.Kind != events.Members && e.Kind != events.Preempting {
				step, overdue = e.Kind, step == events.Running && e.Kind == events.Stopping && e.Gang.Reason == events.ReasonTimeLimitExceeded
			}
			continue
		}
		return // the rest would only echo this
	}
}
