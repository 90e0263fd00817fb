package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// ackWait is how long a dead replica's messages are kept from the other replicas.
	// A live replica extends it for as long as it holds them.
	ackWait = 3 * time.Second
	// heartbeat is half of the time that it takes to notice that the server has lost a pull request.
	heartbeat = time.Second
	// pullSize is how many messages a replica asks for at once.
	pullSize = 256
)

// Consume handles messages until ctx ends or the consumer is deleted. It returns after its handlers have returned.
func (b *Bus) Consume(ctx context.Context, c Consumer) error {
	b.metrics.initialize(c.Name)
	consumer, err := b.createConsumer(ctx, c)
	if err != nil {
		return fmt.Errorf("open consumer %s: %w", c.Name, err)
	}
	if c.Ephemeral {
		defer b.deleteEphemeral(ctx, c.Stream, consumer.CachedInfo().Name)
	}
	if c.Started != nil {
		if err := c.Started(ctx); err != nil {
			return err
		}
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(pullSize), jetstream.PullHeartbeat(heartbeat))
	if err != nil {
		return err
	}
	defer messages.Stop()

	stopReplays := inBackground(ctx, func(ctx context.Context) { b.serveReplays(ctx, c) })
	defer stopReplays()
	stopRemoving := inBackground(ctx, func(ctx context.Context) { b.removeLeftovers(ctx, c, consumer) })
	defer stopRemoving()
	dispatcher := startDispatcher(ctx, c, func(batch []delivery) { b.handleAndAcknowledge(ctx, c, batch) })
	defer dispatcher.close()

	return fmt.Errorf("consume %s: %w", c.Name, c.receive(ctx, consumer, messages, dispatcher))
}

// receive passes deliveries to the dispatcher until it meets an error. It never returns nil.
func (c Consumer) receive(ctx context.Context, consumer jetstream.Consumer, messages jetstream.MessagesContext, to *dispatcher) error {
	var lastDelivery uint64
	for {
		msg, err := c.nextMessage(ctx, consumer, messages)
		if err != nil {
			return err
		}
		metadata, err := msg.Metadata()
		if err != nil {
			return err
		}
		if c.Ephemeral && metadata.Sequence.Consumer <= lastDelivery {
			// The consumer has started over. Reloading the records is quicker than handling every message again.
			return errors.New("its server has restarted")
		}
		lastDelivery = metadata.Sequence.Consumer

		hasBacklog := metadata.NumPending > 0 && time.Since(metadata.Timestamp) > overtakeInterval
		if hasBacklog {
			c.signalBehind()
		}
		to.add(delivery{Message: messageOf(msg, metadata), msg: msg, count: metadata.NumDelivered})
	}
}

// nextMessage waits for a message, and pulls again after missed heartbeats for as long as the consumer exists.
func (c Consumer) nextMessage(ctx context.Context, consumer jetstream.Consumer, messages jetstream.MessagesContext) (jetstream.Msg, error) {
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if !errors.Is(err, jetstream.ErrNoHeartbeat) {
			return msg, err
		}
		if err := c.checkExists(ctx, consumer); err != nil {
			return nil, err
		}
	}
}

// signalBehind never blocks.
func (c Consumer) signalBehind() {
	select {
	case c.Behind <- struct{}{}:
	default:
	}
}
