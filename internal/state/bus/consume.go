package bus

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// ackWait is how long a dead replica keeps its messages from the others. A
	// live one extends it for as long as it holds them.
	ackWait = 3 * time.Second
	// heartbeat is half of how long it takes to notice that the server has lost a pull.
	heartbeat = time.Second
	// A failed message comes back after a pause that doubles between these.
	firstRetry = 20 * time.Millisecond
	lastRetry  = 5 * time.Second
)

// ErrBusy says that another handler must finish first. The message comes back,
// and nothing is logged.
var ErrBusy = errors.New("waiting for another handler")

// Consume handles messages until ctx ends or the consumer is lost, and returns
// once its handlers have.
func (b *Bus) Consume(ctx context.Context, c Consumer) error {
	b.metrics.expect(c.Name)
	consumer, done, err := b.create(ctx, c)
	if err != nil {
		return fmt.Errorf("open consumer %s: %w", c.Name, err)
	}
	defer done()
	if c.Started != nil {
		if err := c.Started(ctx); err != nil {
			return err
		}
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(256), jetstream.PullHeartbeat(heartbeat))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer b.takeReplays(ctx, c)()
	defer b.clearLeftovers(ctx, c, consumer)()

	held := newLanes(ctx, c.HandleAll != nil, func(batch []delivery) { b.handle(ctx, c, batch) })
	defer held.close()
	for deliveries := uint64(0); ; {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if errors.Is(err, jetstream.ErrNoHeartbeat) {
			err = c.lost(ctx, consumer)
			if err == nil {
				continue // Next pulls again
			}
		}
		if err != nil {
			return fmt.Errorf("consume %s: %w", c.Name, err)
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if c.Ephemeral && meta.Sequence.Consumer <= deliveries {
			return fmt.Errorf("consume %s: its server has restarted", c.Name) // loading is quicker than hearing it all again
		}
		deliveries = meta.Sequence.Consumer
		d := delivery{msg: msg, tries: meta.NumDelivered, Message: Message{
			Subject: msg.Subject(), Header: msg.Headers(), Body: msg.Data(), Seq: meta.Sequence.Stream, Stored: meta.Timestamp, Again: meta.NumDelivered > 1,
		}}
		if meta.NumPending > 0 && time.Since(d.Stored) > overtakeEvery {
			select {
			case c.Behind <- struct{}{}:
			default:
			}
		}
		key := ""
		if c.Key != nil {
			key = c.Key(d.Message)
		}
		held.add(key, d)
	}
}

type delivery struct {
	Message
	msg   jetstream.Msg
	tries uint64
}

// handle runs the handler and settles its messages. An acknowledgement that is
// lost only causes a redelivery, so errors in settling are dropped.
func (b *Bus) handle(ctx context.Context, c Consumer, batch []delivery) {
	messages := make([]Message, len(batch))
	for i, d := range batch {
		messages[i] = d.Message
	}
	for i, settled := range b.settled(ctx, c, messages) {
		if d := batch[i]; settled {
			_ = d.msg.Ack()
		} else {
			_ = d.msg.NakWithDelay(min(firstRetry<<min(d.tries-1, 16), lastRetry))
		}
	}
}

// settled runs the handler, and reports of each message whether it is done with.
func (b *Bus) settled(ctx context.Context, c Consumer, batch []Message) (settled []bool) {
	began := time.Now()
	err := call(ctx, c, batch)
	permanent := errors.As(err, new(permanentError))
	if permanent && len(batch) > 1 {
		for i := range batch { // find the one at fault, and spare the rest
			settled = append(settled, b.settled(ctx, c, batch[i:i+1])...)
		}
		return settled
	}

	result := "done"
	switch {
	case err == nil:
	case permanent && b.deadLetter(ctx, c.Name, batch[0], err) == nil:
		result = "dead_letter"
		b.log.Error("message set aside as a dead letter", "consumer", c.Name, "subject", batch[0].Subject, "error", err)
	default:
		result = "retried"
		if ctx.Err() == nil && !errors.Is(err, ErrBusy) {
			b.log.Warn("message will be tried again", "consumer", c.Name, "subject", batch[0].Subject, "error", err)
		}
	}
	b.metrics.observe(c.Name, result, len(batch), time.Since(began))
	return slices.Repeat([]bool{result != "retried"}, len(batch))
}

// call turns a panic into a dead letter. Otherwise one message would crash
// every replica in turn, for ever.
func call(ctx context.Context, c Consumer, batch []Message) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = Permanent(fmt.Errorf("panic: %v\n%s", p, debug.Stack()))
		}
	}()
	if c.HandleAll == nil {
		return c.Handle(ctx, batch[0])
	}
	return c.HandleAll(ctx, batch)
}
