package advice

import (
	"fmt"

	"github.com/muster-scheduler/muster/events"
)

// Topic identifies what one piece of advice is about: a resource of a container, or a GPU that a Pod holds.
type Topic struct {
	events.Owner
	Container string `json:"container,omitempty"`
	Shape     string `json:"shape,omitempty"`
	Resource  string `json:"resource"`
	GPU       string `json:"gpu,omitempty"`
	Pod       string `json:"pod,omitempty"`
}

// OpenItem is a piece of advice that has been published, and has not been resolved yet.
type OpenItem struct {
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

// Update compares the open advice with new measurements. It returns the advice that is open afterwards, and the events
// to publish. It opens no new advice beyond limit pieces in all.
//
// Advice whose topic is absent from the measurements is resolved only if wasObservable says that the topic's
// source could have shown it. So a source that is down resolves nothing.
func Update(open []OpenItem, m Measurements, limit int, wasObservable func(Topic) bool) (next []OpenItem, changes []Change) {
	u := updater{unmatched: make(map[Topic]OpenItem, len(open)), vacancies: limit - len(open)}
	for _, previous := range open {
		u.unmatched[previous.Topic] = previous
	}
	report := NewReport(m, 0)
	for _, gpu := range report.IdleGPUs {
		u.addIdleGPU(gpu)
	}
	for _, item := range report.Items {
		u.addSizing(item, m)
	}
	for _, previous := range open {
		if _, absent := u.unmatched[previous.Topic]; absent {
			u.addAbsent(previous, wasObservable)
		}
	}
	return u.open, u.changes
}

// updater holds the state of one call to [Update].
type updater struct {
	// unmatched is the advice that was open before the call, and whose topic is in no measurement so far.
	unmatched map[Topic]OpenItem
	// vacancies is how many more new pieces of advice may be opened.
	vacancies int
	open      []OpenItem
	changes   []Change
}

// takePrevious removes and returns the advice that was open on a topic.
func (u *updater) takePrevious(topic Topic) (previous OpenItem, wasOpen bool) {
	previous, wasOpen = u.unmatched[topic]
	delete(u.unmatched, topic)
	return previous, wasOpen
}

// addIdleGPU publishes an idle GPU once, however long it then stays idle.
func (u *updater) addIdleGPU(gpu events.IdleGPU) {
	current := OpenItem{Topic: Topic{Owner: gpu.Owner, Resource: GPU, GPU: gpu.GPU, Pod: gpu.Pod}}
	_, wasOpen := u.takePrevious(current.Topic)
	if wasOpen {
		u.open = append(u.open, current)
		return
	}
	message := fmt.Sprintf("%s has been idle for %s", current.describe(), FormatIdleTime(gpu))
	u.publishIfVacant(current, events.AdviceIdle, events.Advice{IdleGPU: &gpu, Message: message})
}

// addSizing opens, revises or resolves the advice on one resource of one container.
func (u *updater) addSizing(item Item, m Measurements) {
	current := OpenItem{
		Topic:       Topic{Owner: item.Owner, Container: item.Container, Shape: item.Shape, Resource: item.Resource},
		Requested:   item.measure.Requested,
		Recommended: item.recommended,
	}
	previous, wasOpen := u.takePrevious(current.Topic)
	figures := fmt.Sprintf("%s: requested %s, p95 %s, peak %s", current.describe(), item.Requested, item.P95, item.Peak)
	kind := events.Kind(item.Finding)
	data := events.Advice{Sizing: &item.Sizing, Message: figures + "; request " + item.Recommended}
	isWellSized := item.Finding == events.FindingWellSized
	switch {
	case wasOpen && previous.isCloseTo(current):
		u.open = append(u.open, previous)
	case wasOpen && isWellSized:
		u.resolve(previous.Topic, figures+"; it is well sized now")
	case wasOpen:
		u.publish(current, kind, data)
	case !isWellSized && isWorthPublishing(item.usage, m):
		u.publishIfVacant(current, kind, data)
	}
}

// isWorthPublishing reports whether a container has been measured for long enough, and has run recently.
func isWorthPublishing(u Usage, m Measurements) bool {
	return u.activeTime() >= min(minMeasuredTime, m.Window/2) && IsRecent(u.Last, m.At)
}

// addAbsent resolves or keeps open advice whose topic is not in the measurements.
func (u *updater) addAbsent(previous OpenItem, wasObservable func(Topic) bool) {
	switch {
	case !wasObservable(previous.Topic):
		u.open = append(u.open, previous)
	case previous.Resource == GPU:
		u.resolve(previous.Topic, previous.describe()+" is no longer held idle")
	default:
		u.resolve(previous.Topic, previous.describe()+" is no longer measured")
	}
}

// publishIfVacant publishes advice on a new topic, unless the limit has been reached.
func (u *updater) publishIfVacant(current OpenItem, kind events.Kind, data events.Advice) {
	if u.vacancies <= 0 {
		return
	}
	u.vacancies--
	u.publish(current, kind, data)
}

func (u *updater) publish(current OpenItem, kind events.Kind, data events.Advice) {
	u.open = append(u.open, current)
	u.changes = append(u.changes, newChange(current.Topic, kind, data))
}

func (u *updater) resolve(topic Topic, message string) {
	u.changes = append(u.changes, newChange(topic, events.AdviceResolved, events.Advice{Message: message}))
}

// isCloseTo reports whether the request is the same, and the recommendation is within the tolerance.
// It compares the numbers and not the findings, because a finding flaps while usage is near a threshold.
func (o OpenItem) isCloseTo(other OpenItem) bool {
	similarRecommendation := other.Recommended <= o.Recommended*tolerance && o.Recommended <= other.Recommended*tolerance
	return o.Requested == other.Requested && similarRecommendation
}

// describe names the topic in a message.
func (t Topic) describe() string {
	switch {
	case t.Resource == GPU:
		return fmt.Sprintf("%s of Pod %s", t.GPU, t.Pod)
	case t.Shape != "":
		return fmt.Sprintf("%s of %s (%s)", t.Resource, t.Container, t.Shape)
	default:
		return fmt.Sprintf("%s of %s", t.Resource, t.Container)
	}
}

// newChange copies the topic into the event's data.
func newChange(topic Topic, kind events.Kind, data events.Advice) Change {
	data.Owner = topic.Owner
	data.Container = topic.Container
	data.Shape = topic.Shape
	data.Resource = topic.Resource
	data.GPU = topic.GPU
	data.Pod = topic.Pod
	return Change{Topic: topic, Kind: kind, Data: data}
}
