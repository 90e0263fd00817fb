package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
)

// A stream allows only a limited number of consumers, so a consumer that nobody reads expires.
const (
	ephemeralInactiveThreshold = 30 * time.Second
	durableInactiveThreshold   = 30 * 24 * time.Hour
)

// watchStream reads events from a JetStream consumer.
func (c *Client) watchStream(ctx context.Context, w *watch) error {
	consumer, err := c.openConsumer(ctx, w)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return ErrNoMuster
	}
	if err != nil {
		return err
	}
	if w.Durable == "" {
		defer c.deleteConsumer(ctx, consumer)
	}
	c.awaitRoute(ctx, consumer)
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for !w.allGangsEnded() {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		if w.Durable == "" {
			err = w.deliver(msg.Data())
		} else {
			err = w.deliverAndAck(ctx, msg)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// deliverAndAck keeps a message in progress while the handler runs, and acknowledges the message if the handler succeeds.
func (w *watch) deliverAndAck(ctx context.Context, msg jetstream.Msg) error {
	done := make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(ackWait / 3):
				_ = msg.InProgress() // If this fails, the event is only delivered again.
			}
		}
	}()
	if err := w.deliver(msg.Data()); err != nil {
		return errors.Join(err, msg.NakWithDelay(time.Second))
	}
	// An event that was handled is acknowledged even if the watch is ending.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ackWait)
	defer cancel()
	_ = msg.DoubleAck(ctx) // If NATS is unreachable, the event comes again and is dropped as a repeat.
	return nil
}

func (c *Client) openConsumer(ctx context.Context, w *watch) (jetstream.Consumer, error) {
	policy := jetstream.DeliverNewPolicy
	if w.beginsAtOldestEvent() {
		policy = jetstream.DeliverAllPolicy
	}
	if w.Durable == "" {
		return c.createOrderedConsumer(ctx, w, policy)
	}
	return c.openDurableConsumer(ctx, w, policy)
}

func (c *Client) openDurableConsumer(ctx context.Context, w *watch, policy jetstream.DeliverPolicy) (jetstream.Consumer, error) {
	// The prefix keeps a watcher from taking the events of a service's consumer.
	name := "watch-" + w.Durable
	consumer, err := c.js.Consumer(ctx, events.Stream, name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return c.js.CreateConsumer(ctx, events.Stream, jetstream.ConsumerConfig{
			Durable:           name,
			Description:       w.describeFilter(),
			FilterSubjects:    w.subjects,
			DeliverPolicy:     policy,
			AckWait:           ackWait,
			InactiveThreshold: durableInactiveThreshold,
			MaxAckPending:     1, // Later events must not overtake an event that is redelivered.
		})
	}
	if err != nil {
		return nil, err
	}
	if stored := consumer.CachedInfo().Config.Description; stored != w.describeFilter() {
		return nil, fmt.Errorf("the durable watch %s has another filter (%s); use that filter, or another name", w.Durable, stored)
	}
	return consumer, nil
}

func (c *Client) createOrderedConsumer(ctx context.Context, w *watch, policy jetstream.DeliverPolicy) (jetstream.Consumer, error) {
	config := jetstream.OrderedConsumerConfig{
		FilterSubjects:    w.subjects,
		DeliverPolicy:     policy,
		InactiveThreshold: ephemeralInactiveThreshold,
	}
	consumer, err := c.js.OrderedConsumer(ctx, events.Stream, config)
	if err != nil {
		return nil, err
	}
	if policy != jetstream.DeliverNewPolicy {
		return consumer, nil
	}
	// Until its first event, an ordered consumer applies DeliverNew again after each
	// reconnection, and so skips the events of the outage. A fixed sequence does not move.
	c.deleteConsumer(ctx, consumer)
	config.DeliverPolicy = jetstream.DeliverByStartSequencePolicy
	config.OptStartSeq = consumer.CachedInfo().Delivered.Stream + 1
	return c.js.OrderedConsumer(ctx, events.Stream, config)
}

// awaitRoute waits until this connection's server has a route to a new consumer on another
// server. A pull request that is sent earlier is lost, and the loss is noticed only after 10 seconds.
func (c *Client) awaitRoute(ctx context.Context, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	pullSubject := jetstream.DefaultAPIPrefix + "CONSUMER.MSG.NEXT." + events.Stream + "." + consumer.CachedInfo().Name
	// The consumer answers a malformed request with an error, and delivers no event.
	malformedRequest := []byte("{")
	for {
		_, err := c.js.Conn().RequestWithContext(ctx, pullSubject, malformedRequest)
		if !errors.Is(err, nats.ErrNoResponders) {
			return
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func (c *Client) deleteConsumer(ctx context.Context, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if info := consumer.CachedInfo(); info != nil {
		_ = c.js.DeleteConsumer(ctx, events.Stream, info.Name) // If this fails, the consumer expires.
	}
}
