package history

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// requestTimeout is short because a request to a server that has died gets no answer.
	requestTimeout = 2 * time.Second
	retryInterval  = 100 * time.Millisecond
	batchSize      = 1000
)

var errDeliveryLost = errors.New("a delivery was lost")

// follower passes each new message of a stream to a handler, once and in order. It keeps its position
// in memory and not in NATS, so after a lost consumer or a lost delivery it only needs a new consumer.
type follower struct {
	js     jetstream.JetStream
	stream string
	handle func(jetstream.Msg, *jetstream.MsgMetadata)
	// position is the stream sequence of the last message that was handled.
	position atomic.Uint64
}

// run handles messages until ctx ends.
func (f *follower) run(ctx context.Context) {
	wait.UntilWithContext(ctx, f.consume, retryInterval)
}

// consume handles messages through one new consumer. It returns as soon as that consumer may have failed.
func (f *follower) consume(ctx context.Context) {
	consumer, err := f.createConsumer(ctx)
	if err != nil {
		return
	}
	var delivered uint64
	for ctx.Err() == nil {
		count, err := f.handleBatch(ctx, consumer, delivered)
		if err != nil {
			return
		}
		// A consumer that is dead, or whose server is cut off, delivers nothing and reports no error.
		if count == 0 && !f.isAtEnd(ctx) {
			return
		}
		delivered += count
	}
}

func (f *follower) createConsumer(ctx context.Context) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return f.js.CreateConsumer(ctx, f.stream, jetstream.ConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       f.position.Load() + 1,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: 5 * time.Second,
	})
}

// handleBatch fetches and handles one batch, and returns its size. delivered counts the messages of the consumer's earlier batches.
func (f *follower) handleBatch(ctx context.Context, consumer jetstream.Consumer, delivered uint64) (uint64, error) {
	batch, err := consumer.Fetch(batchSize, jetstream.FetchMaxWait(time.Second))
	if err != nil {
		return 0, err
	}
	for count := uint64(0); ; count++ {
		select {
		case <-ctx.Done():
			return count, ctx.Err()
		case msg, open := <-batch.Messages():
			if !open {
				return count, batch.Error()
			}
			if err := f.handleDelivery(msg, delivered+count+1); err != nil {
				return count, err
			}
		}
	}
}

func (f *follower) handleDelivery(msg jetstream.Msg, wantConsumerSequence uint64) error {
	meta, err := msg.Metadata()
	if err != nil {
		return err
	}
	if meta.Sequence.Consumer != wantConsumerSequence {
		return errDeliveryLost
	}
	// A consumer on a replica that lags may begin before the sequence that it was asked for.
	if meta.Sequence.Stream > f.position.Load() {
		f.handle(msg, meta)
		f.position.Store(meta.Sequence.Stream)
	}
	return nil
}

// isAtEnd reports whether the stream is known to have no message left to handle.
func (f *follower) isAtEnd(ctx context.Context) bool {
	last, err := f.lastSequence(ctx)
	return err == nil && last <= f.position.Load()
}

func (f *follower) lastSequence(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := f.js.Stream(ctx, f.stream)
	if err != nil {
		return 0, err
	}
	// While a replicated stream has no leader, a replica answers, and its state may be stale.
	info := stream.CachedInfo()
	hasLeader := info.Cluster != nil && info.Cluster.Leader != ""
	if info.Config.Replicas > 1 && !hasLeader {
		return 0, jetstream.ErrNoStreamResponse
	}
	return info.State.LastSeq, nil
}

// awaitLastSequence asks for the stream's last sequence until NATS answers.
func (f *follower) awaitLastSequence(ctx context.Context) (uint64, error) {
	var last uint64
	var lastErr error
	err := wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		last, lastErr = f.lastSequence(ctx)
		return lastErr == nil, nil
	})
	if err != nil {
		return 0, fmt.Errorf("read the stream %s: %w; is Muster running there, with this configuration?", f.stream, lastErr)
	}
	return last, nil
}

// skipToEnd makes the follower ignore the messages that are already stored. Call it before run.
func (f *follower) skipToEnd(ctx context.Context) error {
	last, err := f.awaitLastSequence(ctx)
	if err != nil {
		return err
	}
	f.position.Store(last)
	return nil
}

// catchUp returns once run has handled every message that was stored before the call.
func (f *follower) catchUp(ctx context.Context) error {
	last, err := f.awaitLastSequence(ctx)
	if err != nil {
		return err
	}
	err = wait.PollUntilContextCancel(ctx, retryInterval, true, func(context.Context) (bool, error) {
		return f.position.Load() >= last, nil
	})
	if err != nil {
		return fmt.Errorf("the stream %s ends at %d, but could be read only to %d", f.stream, last, f.position.Load())
	}
	return nil
}
