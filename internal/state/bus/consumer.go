package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/oklog/ulid/v2"
)

const (
	// maxAckPending limits the messages that all replicas of a consumer hold at once.
	maxAckPending = 2000
	// maxAckPendingWithOvertaking is lower, because each held message costs a write per second,
	// and [Bus.Overtake] reaches the messages that the consumer does not hold.
	maxAckPendingWithOvertaking = 128
	// unownedIdleTimeout is when the server deletes the consumer of a pool or cluster that nobody owns.
	unownedIdleTimeout = 24 * time.Hour
	// ephemeralIdleTimeout is when the server deletes an ephemeral consumer. It must outlast its owner's loading.
	ephemeralIdleTimeout = time.Minute
)

// serviceLabel is the metadata key that holds the name of a service's consumer. Clients' consumers lack it.
const serviceLabel = "muster.consumer"

// Consumer describes a JetStream consumer and its handler. Unless it is ephemeral, it is durable
// and shared by every replica that uses its name.
type Consumer struct {
	Name     string
	Stream   string
	Subjects []string
	// FromNow starts a new consumer at the end of the stream. It suits an owner
	// that loads the records, and so has no use for earlier messages.
	FromNow bool
	// Ephemeral creates a consumer for one call of [Bus.Consume] alone. It starts at the end of the stream, and is
	// kept in one server's memory, so that a delivery costs no replicated write. It suits an owner that uses
	// messages only to learn what to read again, and that reloads everything when Consume returns.
	Ephemeral bool
	// Key returns the same string for messages that must be handled one at a time. If it is nil, all messages must be.
	Key func(Message) string
	// Behind, if set, is signalled while the consumer has a backlog. The receiver should then call [Bus.Overtake].
	Behind chan<- struct{}
	// Started, if set, runs once the consumer exists and before any message is handled.
	Started func(context.Context) error
	// Handle handles one message.
	Handle func(context.Context, Message) error
	// HandleAll, if set instead of Handle, handles all the messages that have arrived for one key since its last call.
	HandleAll func(context.Context, []Message) error
}

// KeyToken returns a [Consumer.Key] that uses one token of the subject; see [Message.Token].
func KeyToken(i int) func(Message) string { return func(m Message) string { return m.Token(i) } }

func (c Consumer) keyOf(m Message) string {
	if c.Key == nil {
		return ""
	}
	return c.Key(m)
}

// filters returns the subjects that the consumer receives.
func (c Consumer) filters() []string {
	if len(c.Subjects) == 0 {
		return []string{">"}
	}
	return c.Subjects
}

// createConsumer creates the consumer on the server, or updates it if it exists.
func (b *Bus) createConsumer(ctx context.Context, c Consumer) (jetstream.Consumer, error) {
	config := jetstream.ConsumerConfig{
		Durable:        c.Name,
		Metadata:       map[string]string{serviceLabel: c.Name},
		FilterSubjects: c.Subjects,
		AckWait:        ackWait,
		MaxAckPending:  maxAckPending,
		MaxDeliver:     -1, // Recovery from a crash depends on the redelivery of unacknowledged messages.
	}
	switch {
	case c.FromNow:
		config.DeliverPolicy = jetstream.DeliverNewPolicy
		config.InactiveThreshold = unownedIdleTimeout
	case c.Ephemeral:
		// A server that restarts creates the consumer anew. With DeliverNewPolicy it would then skip messages unnoticed.
		last, err := b.LastSeq(ctx, c.Stream)
		if err != nil {
			return nil, err
		}
		config.DeliverPolicy = jetstream.DeliverByStartSequencePolicy
		config.OptStartSeq = last + 1
		config.Durable = ""
		config.Name = c.Name + "-" + ulid.Make().String()
		config.InactiveThreshold = ephemeralIdleTimeout
		config.Replicas = 1
		config.MemoryStorage = true
	case c.Behind != nil:
		config.MaxAckPending = maxAckPendingWithOvertaking
	}
	return b.js.CreateOrUpdateConsumer(ctx, c.Stream, config)
}

// deleteEphemeral deletes an ephemeral consumer, even if ctx has ended. If that fails, the consumer expires.
func (b *Bus) deleteEphemeral(ctx context.Context, stream, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second/2)
	defer cancel()
	_ = b.js.DeleteConsumer(ctx, stream, name)
}

// checkExists returns an error if a consumer that has missed its heartbeats will never deliver again.
// A durable consumer that does not answer may only be electing a leader.
func (c Consumer) checkExists(ctx context.Context, consumer jetstream.Consumer) error {
	ctx, cancel := context.WithTimeout(ctx, heartbeat)
	defer cancel()
	_, err := consumer.Info(ctx)
	deleted := errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound)
	if deleted || c.Ephemeral {
		return err
	}
	return nil
}
