package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/wire"
)

// Filter chooses events. A field that is empty matches all.
type Filter struct {
	Queue string
	// Gangs are ids. Watch then begins with their first events and returns when
	// all have ended.
	Gangs  []string
	JobSet string
	Kinds  []events.Kind
	// Replay begins with the oldest event that is kept, not with the next new one.
	Replay bool
	// Durable names a position that the server keeps, so that a later Watch with
	// the same name and filter resumes after the last event that was handled. It
	// is forgotten after 30 days without a Watch.
	Durable string
}

const (
	// Past this many gangs, one subject for the whole queue is cheaper than one each.
	maxSubjects = wire.MaxSubjects
	// ackWait is how long an event stays with a durable watcher that has died.
	ackWait = 3 * time.Second
	// A stream allows only so many consumers, so those that nobody reads expire.
	abandoned        = 30 * time.Second
	durableAbandoned = 30 * 24 * time.Hour
)

// Watch calls handle with each event in order, and drops repeats. It returns when
// ctx ends or handle fails. A durable watch gives an event again if handle failed
// on it, or the process died before saying that it had not.
//
// A tenant, whose NATS account has no JetStream, must set the filter's Queue. Its
// events come through the gateway service.
func (c *Client) Watch(ctx context.Context, f Filter, handle func(events.Event) error) error {
	subjects, err := f.subjects()
	if err != nil {
		return err
	}
	w := &watch{Filter: f, subjects: subjects, handle: handle, seen: lru.New(1 << 16), unfinished: map[string]bool{}}
	for _, id := range f.Gangs {
		w.unfinished[id] = true
	}
	if c.isTenant(ctx) {
		return c.watchGateway(ctx, w)
	}
	return c.watchStream(ctx, w)
}

// watch is one call of Watch.
type watch struct {
	Filter
	subjects   []string
	handle     func(events.Event) error
	seen       *lru.Cache
	unfinished map[string]bool
}

func (w *watch) fromStart() bool { return w.Replay || len(w.Gangs) > 0 }
func (w *watch) done() bool      { return len(w.Gangs) > 0 && len(w.unfinished) == 0 }

func (w *watch) describe() string {
	return fmt.Sprintf("%s, job set %q", strings.Join(w.subjects, " "), w.JobSet)
}

func (w *watch) take(body []byte) error {
	e, err := events.Decode(body)
	// What this version cannot read is not for it.
	if _, again := w.seen.Get(e.ID); err == nil && !again && (len(w.Gangs) == 0 || w.unfinished[e.Subject]) {
		w.seen.Add(e.ID, nil)
		if e.Kind.Final() {
			delete(w.unfinished, e.Subject)
		}
		if w.matches(e) {
			return w.handle(e)
		}
	}
	return nil
}

func (c *Client) watchStream(ctx context.Context, w *watch) error {
	consumer, err := c.consumer(ctx, w)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return ErrNoMuster
	} else if err != nil {
		return err
	}
	if w.Durable == "" {
		defer c.drop(ctx, consumer)
	}
	c.reach(ctx, consumer)
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for !w.done() {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		if w.Durable == "" {
			err = w.take(msg.Data())
		} else {
			err = acknowledge(ctx, msg, func() error { return w.take(msg.Data()) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f Filter) matches(e events.Event) bool {
	return (len(f.Kinds) == 0 || slices.Contains(f.Kinds, e.Kind)) &&
		(f.JobSet == "" || e.Gang != nil && (e.Gang.JobSet == f.JobSet || slices.Contains(e.Gang.OtherJobSets, f.JobSet)))
}

// acknowledge holds a message for as long as take runs, and then settles it.
func acknowledge(ctx context.Context, msg jetstream.Msg, take func() error) error {
	done := make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(ackWait / 3):
				_ = msg.InProgress() // if it is lost, the event only comes again
			}
		}
	}()
	if err := take(); err != nil {
		return errors.Join(err, msg.NakWithDelay(time.Second))
	}
	// An event that was handled counts, even if the watch is ending.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ackWait)
	defer cancel()
	_ = msg.DoubleAck(ctx) // if NATS is away, it comes again and is dropped as a repeat
	return nil
}

func (c *Client) consumer(ctx context.Context, w *watch) (jetstream.Consumer, error) {
	from := jetstream.DeliverNewPolicy
	if w.fromStart() {
		from = jetstream.DeliverAllPolicy
	}
	if w.Durable == "" {
		return c.ordered(ctx, jetstream.OrderedConsumerConfig{FilterSubjects: w.subjects, DeliverPolicy: from, InactiveThreshold: abandoned})
	}

	// The prefix keeps a watcher from taking a service's events.
	name, filter := "watch-"+w.Durable, w.describe()
	consumer, err := c.js.Consumer(ctx, events.Stream, name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return c.js.CreateConsumer(ctx, events.Stream, jetstream.ConsumerConfig{
			Durable: name, Description: filter, FilterSubjects: w.subjects, DeliverPolicy: from, AckWait: ackWait,
			InactiveThreshold: durableAbandoned,
			MaxAckPending:     1, // so that an event which comes again is not overtaken
		})
	}
	if err == nil && consumer.CachedInfo().Config.Description != filter {
		err = fmt.Errorf("the durable watch %s has another filter (%s); use that filter, or another name",
			w.Durable, consumer.CachedInfo().Config.Description)
	}
	return consumer, err
}

// ordered pins "from now" to a sequence. Otherwise it would mean a later now
// after each reconnection, until the first event came.
func (c *Client) ordered(ctx context.Context, config jetstream.OrderedConsumerConfig) (jetstream.Consumer, error) {
	consumer, err := c.js.OrderedConsumer(ctx, events.Stream, config)
	if err != nil || config.DeliverPolicy != jetstream.DeliverNewPolicy {
		return consumer, err
	}
	c.drop(ctx, consumer)
	config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, consumer.CachedInfo().Delivered.Stream+1
	return c.js.OrderedConsumer(ctx, events.Stream, config)
}

// reach waits until this connection's server has a route to a new consumer on
// another. A pull sent before that is lost, and is missed only after 10 seconds.
func (c *Client) reach(ctx context.Context, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	next := jetstream.DefaultAPIPrefix + "CONSUMER.MSG.NEXT." + events.Stream + "." + consumer.CachedInfo().Name
	for {
		// The consumer answers that the request is bad, and delivers nothing.
		if _, err := c.js.Conn().RequestWithContext(ctx, next, []byte("{")); !errors.Is(err, nats.ErrNoResponders) {
			return
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func (c *Client) drop(ctx context.Context, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if info := consumer.CachedInfo(); info != nil {
		_ = c.js.DeleteConsumer(ctx, events.Stream, info.Name) // or it expires
	}
}

func (f Filter) subjects() (subjects []string, err error) {
	tokens := slices.Clone(f.Gangs)
	for _, name := range []string{f.Queue, f.Durable} {
		if name != "" {
			tokens = append(tokens, name)
		}
	}
	switch {
	case len(f.Gangs) > maxSubjects, len(f.Gangs)+len(f.Kinds) == 0:
		subjects = []string{events.Subject(f.Queue, "", "")}
	case len(f.Gangs) > 0:
		// Every kind, because the final event ends the watch even if it is not wanted.
		for _, id := range f.Gangs {
			subjects = append(subjects, events.Subject(f.Queue, id, ""))
		}
	default:
		for _, kind := range f.Kinds {
			subjects, tokens = append(subjects, events.Subject(f.Queue, "", kind)), append(tokens, string(kind))
		}
	}
	slices.Sort(subjects)
	return slices.Compact(subjects), checkTokens(tokens...)
}
