package advice

import (
	"fmt"

	"github.com/muster-scheduler/muster/events"
)

// Topic is what one piece of advice is about.
type Topic struct {
	events.Owner
	Container string `json:"container,omitempty"`
	Shape     string `json:"shape,omitempty"`
	Resource  string `json:"resource"`
	GPU       string `json:"gpu,omitempty"`
	Pod       string `json:"pod,omitempty"`
}

// Open is advice that has been published, and not yet resolved.
type Open struct {
	Topic
	Requested   float64 `json:"requested,omitempty"`
	Recommended float64 `json:"recommended,omitempty"`
}

// Change is an event to publish.
type Change struct {
	Topic Topic
	Kind  events.Kind
	Data  events.Advice
}

// Update says what a reading changes about the open advice, and what is open then, which
// is at most limit pieces. Advice that the reading lacks is resolved only if known says
// that its source could have shown it.
func Update(open []Open, r Reading, limit int, known func(Topic) bool) (next []Open, changes []Change) {
	unseen := make(map[Topic]Open, len(open))
	for _, o := range open {
		unseen[o.Topic] = o
	}
	room := limit - len(open)
	tell := func(o Open, kind events.Kind, data events.Advice) {
		if _, was := unseen[o.Topic]; !was {
			room--
			if room < 0 {
				return
			}
		}
		next, changes = append(next, o), append(changes, o.change(kind, data))
	}
	report := Judge(r, 0)
	for _, g := range report.IdleGPUs {
		now := Open{Topic: Topic{Owner: g.Owner, Resource: GPU, GPU: g.GPU, Pod: g.Pod}}
		if _, was := unseen[now.Topic]; was {
			next = append(next, now)
		} else {
			tell(now, events.AdviceIdle, events.Advice{IdleGPU: &g, Message: fmt.Sprintf("%s has been idle for %s", now.name(), IdleFor(g))})
		}
		delete(unseen, now.Topic)
	}
	for _, item := range report.Items {
		now := Open{Topic{Owner: item.Owner, Container: item.Container, Shape: item.Shape, Resource: item.Resource}, item.measure.Requested, item.recommended}
		figures := fmt.Sprintf("%s: requested %s, p95 %s, peak %s", now.name(), item.Requested, item.P95, item.Peak)
		switch old, was := unseen[now.Topic]; {
		case was && old.holdsFor(now):
			next = append(next, old)
		case item.Finding == events.FindingWellSized:
			if was {
				changes = append(changes, old.change(events.AdviceResolved, events.Advice{Message: figures + "; it is well sized now"}))
			}
		case was || item.usage.active() >= min(evidence, r.Window/2) && Recent(item.usage.Last, r.At):
			tell(now, events.Kind(item.Finding), events.Advice{Sizing: &item.Sizing, Message: figures + "; request " + item.Recommended})
		}
		delete(unseen, now.Topic)
	}
	for _, o := range open {
		switch _, gone := unseen[o.Topic]; {
		case !gone:
		case !known(o.Topic):
			next = append(next, o)
		case o.Resource == GPU:
			changes = append(changes, o.change(events.AdviceResolved, events.Advice{Message: o.name() + " is no longer held idle"}))
		default:
			changes = append(changes, o.change(events.AdviceResolved, events.Advice{Message: o.name() + " is no longer measured"}))
		}
	}
	return next, changes
}

// holdsFor goes by the numbers and not by the finding, which flaps when usage is near a threshold.
func (o Open) holdsFor(now Open) bool {
	return o.Requested == now.Requested && now.Recommended <= o.Recommended*leeway && o.Recommended <= now.Recommended*leeway
}

func (t Topic) name() string {
	if t.Resource == GPU {
		return fmt.Sprintf("%s of Pod %s", t.GPU, t.Pod)
	}
	if t.Shape != "" {
		return fmt.Sprintf("%s of %s (%s)", t.Resource, t.Container, t.Shape)
	}
	return fmt.Sprintf("%s of %s", t.Resource, t.Container)
}

func (t Topic) change(kind events.Kind, data events.Advice) Change {
	data.Owner, data.Container, data.Shape, data.Resource, data.GPU, data.Pod = t.Owner, t.Container, t.Shape, t.Resource, t.GPU, t.Pod
	return Change{Topic: t, Kind: kind, Data: data}
}
