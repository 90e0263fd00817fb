package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/oklog/ulid/v2"
)

const (
	// maxHeld bounds the messages that all replicas of a consumer hold at once.
	// Each costs a write a second to keep, so a consumer that can be overtaken holds fewer.
	maxHeld, maxHeldFairly = 2000, 128
	// abandoned is when the consumer of a pool or cluster that nobody owns is dropped.
	abandoned = 24 * time.Hour
	// fleetingIdle is when a fleeting one is, which must outlast its owner's loading.
	fleetingIdle = time.Minute
)

// serviceLabel, in its metadata, names a service's consumer, and tells it from a client's.
const serviceLabel = "muster.consumer"

// Consumer is shared by every replica that names it, and durable, unless it is fleeting.
type Consumer struct {
	Name     string
	Stream   string
	Subjects []string
	// FromNow starts a new consumer at the end of the stream. It suits an owner
	// that loads the records, and so has no use for what came before.
	FromNow bool
	// Ephemeral makes one that is this call's alone, starts from now, and is kept in one
	// server's memory, so that a delivery costs no replicated write. It suits an owner to
	// whom messages are only hints, and who loads everything again when Consume returns.
	Ephemeral bool
	// Key picks the messages that must not be handled at once. Nil means all.
	Key func(Message) string
	// Behind, if set, is signalled while messages wait in a backlog; see [Bus.Overtake].
	Behind chan<- struct{}
	// Started, if set, runs once the consumer exists and before any message is handled.
	Started func(context.Context) error
	// Handle takes one message. HandleAll, if set instead, takes all that have
	// come for one key since its last call.
	Handle    func(context.Context, Message) error
	HandleAll func(context.Context, []Message) error
}

// KeyToken keys messages by a token of their subject; see [Message.Token].
func KeyToken(i int) func(Message) string { return func(m Message) string { return m.Token(i) } }

// create returns the server's consumer, and what to call when done with it.
func (b *Bus) create(ctx context.Context, c Consumer) (_ jetstream.Consumer, done func(), err error) {
	config := jetstream.ConsumerConfig{
		Durable: c.Name, Metadata: map[string]string{serviceLabel: c.Name}, FilterSubjects: c.Subjects, AckWait: ackWait, MaxAckPending: maxHeld,
		MaxDeliver: -1, // the unacknowledged input is what drives recovery
	}
	done = func() {}
	switch {
	case c.FromNow:
		config.DeliverPolicy, config.InactiveThreshold = jetstream.DeliverNewPolicy, abandoned
	case c.Ephemeral:
		config.Durable, config.Name, config.InactiveThreshold = "", c.Name+"-"+ulid.Make().String(), fleetingIdle
		config.Replicas, config.MemoryStorage = 1, true
		// A server that restarts makes it anew, and from a later "now" it would miss messages unseen.
		last, err := b.LastSeq(ctx, c.Stream)
		if err != nil {
			return nil, nil, err
		}
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, last+1
		done = func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second/2)
			defer cancel()
			_ = b.js.DeleteConsumer(ctx, c.Stream, config.Name) // or it expires
		}
	case c.Behind != nil:
		config.MaxAckPending = maxHeldFairly
	}
	consumer, err := b.js.CreateOrUpdateConsumer(ctx, c.Stream, config)
	return consumer, done, err
}

// lost says why a consumer that has fallen silent will stay so. A durable one may only be between leaders.
func (c Consumer) lost(ctx context.Context, consumer jetstream.Consumer) error {
	ctx, cancel := context.WithTimeout(ctx, heartbeat)
	defer cancel()
	_, err := consumer.Info(ctx)
	if c.Ephemeral || errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	return nil
}
