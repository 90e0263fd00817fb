package client

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/wire"
)

// Filter chooses events. An empty field matches every event.
type Filter struct {
	Queue string
	// Gangs lists gang ids. If it is set, Watch begins with the first event of each
	// gang, and returns when all of the gangs have ended.
	Gangs  []string
	JobSet string
	Kinds  []events.Kind
	// Replay begins with the oldest event that is kept, and not with the next new event.
	Replay bool
	// Durable names a position that the server keeps, so that a later Watch with
	// the same name and filter resumes after the last event that was handled. The
	// position is forgotten after 30 days without a Watch.
	Durable string
}

// ackWait is how long the server waits before it redelivers an event whose durable watcher has died.
const ackWait = 3 * time.Second

// Watch calls handle with each event in order, and drops repeats. It returns when
// ctx ends or handle fails. A durable watch delivers an event again if handle
// failed on the event, or if the process died before acknowledging the event.
//
// A tenant, whose NATS account has no JetStream, must set the filter's Queue. Its
// events come through the gateway service.
func (c *Client) Watch(ctx context.Context, f Filter, handle func(events.Event) error) error {
	if err := checkTokens(f.tokens()...); err != nil {
		return err
	}
	w := &watch{
		seen:       lru.New(rememberedEvents),
		Filter:     f,
		subjects:   f.subjects(),
		handle:     handle,
		unfinished: map[string]bool{},
	}
	for _, id := range f.Gangs {
		w.unfinished[id] = true
	}
	if c.isTenant(ctx) {
		return c.watchGateway(ctx, w)
	}
	return c.watchStream(ctx, w)
}

// tokens lists the filter's values that become part of a subject or of a consumer's name.
func (f Filter) tokens() []string {
	tokens := slices.Clone(f.Gangs)
	for _, name := range []string{f.Queue, f.Durable} {
		if name != "" {
			tokens = append(tokens, name)
		}
	}
	if len(f.Gangs) == 0 {
		for _, kind := range f.Kinds {
			tokens = append(tokens, string(kind))
		}
	}
	return tokens
}

// subjects returns the subjects to read, sorted and without repeats.
func (f Filter) subjects() []string {
	var subjects []string
	switch {
	case len(f.Gangs) > wire.MaxSubjects:
		// For so many gangs, one subject for the whole queue is cheaper than a subject for each gang.
		subjects = append(subjects, events.Subject(f.Queue, "", ""))
	case len(f.Gangs) > 0:
		// Every kind is read, because a final event ends the watch even if the filter leaves it out.
		for _, id := range f.Gangs {
			subjects = append(subjects, events.Subject(f.Queue, id, ""))
		}
	case len(f.Kinds) > 0:
		for _, kind := range f.Kinds {
			subjects = append(subjects, events.Subject(f.Queue, "", kind))
		}
	default:
		subjects = append(subjects, events.Subject(f.Queue, "", ""))
	}
	slices.Sort(subjects)
	return slices.Compact(subjects)
}

// matches reports whether an event has one of the filter's kinds and is in the filter's job set.
func (f Filter) matches(e events.Event) bool {
	if len(f.Kinds) > 0 && !slices.Contains(f.Kinds, e.Kind) {
		return false
	}
	if f.JobSet == "" {
		return true
	}
	if e.Gang == nil {
		return false
	}
	return e.Gang.JobSet == f.JobSet || slices.Contains(e.Gang.OtherJobSets, f.JobSet)
}

// rememberedEvents is how many ids a watch keeps, in order to drop repeats.
const rememberedEvents = 1 << 16

// watch is the state of one call of Watch.
type watch struct {
	Filter
	subjects []string
	handle   func(events.Event) error
	// seen has the ids of recent events.
	seen *lru.Cache
	// unfinished has the ids of the filter's gangs that have not ended.
	unfinished map[string]bool
}

func (w *watch) beginsAtOldestEvent() bool { return w.Replay || len(w.Gangs) > 0 }

func (w *watch) allGangsEnded() bool { return len(w.Gangs) > 0 && len(w.unfinished) == 0 }

// describeFilter identifies the filter of a durable watch. The text, or its digest,
// is stored with the watch's position, so its format must not change.
func (w *watch) describeFilter() string {
	return fmt.Sprintf("%s, job set %q", strings.Join(w.subjects, " "), w.JobSet)
}

// deliver decodes a message and delivers its event. It skips a message that this version cannot read.
func (w *watch) deliver(body []byte) error {
	if e, err := events.Decode(body); err == nil {
		return w.deliverEvent(e)
	}
	return nil
}

// deliverEvent passes an event to the handler, unless the event is a repeat or does not match.
func (w *watch) deliverEvent(e events.Event) error {
	if _, repeated := w.seen.Get(e.ID); repeated {
		return nil
	}
	if len(w.Gangs) > 0 && !w.unfinished[e.Subject] {
		return nil
	}
	w.seen.Add(e.ID, nil)
	if e.Kind.Final() {
		delete(w.unfinished, e.Subject)
	}
	if !w.matches(e) {
		return nil
	}
	return w.handle(e)
}
