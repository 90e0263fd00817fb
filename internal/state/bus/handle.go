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

// A message whose handler failed is delivered again after a delay that doubles between these limits.
const (
	minRetryDelay = 20 * time.Millisecond
	maxRetryDelay = 5 * time.Second
)

// result is what became of a message after one call of its handler. It is also a label of the metrics.
type result string

const (
	resultDone       result = "done"
	resultRetried    result = "retried"
	resultDeadLetter result = "dead_letter"
)

// delivery is a message that this replica holds and has yet to acknowledge.
type delivery struct {
	Message
	msg jetstream.Msg
	// count is how many times the message has been delivered, this time included.
	count uint64
}

func (d delivery) retryDelay() time.Duration {
	const maxDoublings = 16 // This keeps the shift from overflowing.
	return min(minRetryDelay<<min(d.count-1, maxDoublings), maxRetryDelay)
}

// handleAndAcknowledge runs the handler and tells the server the result for each message.
// A lost acknowledgement only causes a redelivery, so errors in sending one are ignored.
func (b *Bus) handleAndAcknowledge(ctx context.Context, c Consumer, batch []delivery) {
	messages := make([]Message, len(batch))
	for i, d := range batch {
		messages[i] = d.Message
	}
	results := b.handle(ctx, c, messages)
	for i, d := range batch {
		if results[i] == resultRetried {
			_ = d.msg.NakWithDelay(d.retryDelay())
		} else {
			_ = d.msg.Ack()
		}
	}
}

// handle runs the handler, and returns the result for each message.
func (b *Bus) handle(ctx context.Context, c Consumer, batch []Message) []result {
	began := time.Now()
	err := c.callHandler(ctx, batch)
	if isPermanent(err) && len(batch) > 1 {
		// Handle the messages one by one, so that only the faulty one becomes a dead letter.
		var results []result
		for single := range slices.Chunk(batch, 1) {
			results = append(results, b.handle(ctx, c, single)...)
		}
		return results
	}
	outcome := resultDone
	if err != nil {
		outcome = b.handleFailure(ctx, c, batch[0], err)
	}
	b.metrics.observe(c.Name, outcome, len(batch), time.Since(began))
	return slices.Repeat([]result{outcome}, len(batch))
}

// handleFailure logs a handler's error, and stores the message as a dead letter if the error is permanent.
func (b *Bus) handleFailure(ctx context.Context, c Consumer, m Message, cause error) result {
	if isPermanent(cause) {
		if err := b.storeDeadLetter(ctx, c.Name, m, cause); err == nil {
			b.log.Error("message set aside as a dead letter", "consumer", c.Name, "subject", m.Subject, "error", cause)
			return resultDeadLetter
		}
	}
	if ctx.Err() == nil && !errors.Is(cause, ErrBusy) {
		b.log.Warn("message will be tried again", "consumer", c.Name, "subject", m.Subject, "error", cause)
	}
	return resultRetried
}

// callHandler turns a panic into a permanent error. Otherwise one message would crash every replica in turn, for ever.
func (c Consumer) callHandler(ctx context.Context, batch []Message) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = Permanent(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	if c.HandleAll != nil {
		return c.HandleAll(ctx, batch)
	}
	return c.Handle(ctx, batch[0])
}
