package history

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// requestTimeout is short because a request to a server that has died gets no answer.
	requestTimeout = 2 * time.Second
	retryPause     = 100 * time.Millisecond
)

// follower hands over each new message of a stream once and in order. Its place is
// kept here and not in NATS, so a lost consumer or message costs only a new consumer.
type follower struct {
	js     jetstream.JetStream
	stream string
	handle func(jetstream.Msg, *jetstream.MsgMetadata)
	// last is the sequence of the last message handled.
	last atomic.Uint64
}

func (f *follower) follow(ctx context.Context) {
	for ctx.Err() == nil {
		f.read(ctx)
		pause(ctx)
	}
}

// read returns at the first sign of trouble.
func (f *follower) read(ctx context.Context) {
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := f.js.CreateConsumer(request, f.stream, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: f.last.Load() + 1,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 5 * time.Second,
	})
	if err != nil {
		return
	}
	for received := uint64(0); ; {
		batch, err := consumer.Fetch(1000, jetstream.FetchMaxWait(time.Second))
		if err != nil {
			return
		}
		before := received
		for msg := next(ctx, batch); msg != nil; msg = next(ctx, batch) {
			meta, err := msg.Metadata()
			received++
			if err != nil || meta.Sequence.Consumer != received {
				return
			}
			if meta.Sequence.Stream > f.last.Load() { // a replica that lags may begin too early
				f.handle(msg, meta)
				f.last.Store(meta.Sequence.Stream)
			}
		}
		if ctx.Err() != nil || batch.Error() != nil || received == before && !f.idle(ctx) {
			return
		}
	}
}

func next(ctx context.Context, batch jetstream.MessageBatch) jetstream.Msg {
	select {
	case msg := <-batch.Messages():
		return msg
	case <-ctx.Done():
		return nil
	}
}

// idle tells a quiet stream from a consumer that is dead, or on a server that is cut off.
func (f *follower) idle(ctx context.Context) bool {
	end, err := f.end(ctx)
	return err == nil && end <= f.last.Load()
}

func (f *follower) end(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := f.js.Stream(ctx, f.stream)
	if err != nil {
		return 0, err
	}
	// With no leader, a replica answers from what it has.
	info := stream.CachedInfo()
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return 0, jetstream.ErrNoStreamResponse
	}
	return info.State.LastSeq, nil
}

// awaitEnd asks for the stream's last sequence until there is an answer.
func (f *follower) awaitEnd(ctx context.Context) (uint64, error) {
	for {
		end, err := f.end(ctx)
		if err == nil {
			return end, nil
		} else if !pause(ctx) {
			return 0, fmt.Errorf("read the stream %s: %w; is Muster running there, with this configuration?", f.stream, err)
		}
	}
}

// catchUp returns once all that is stored now has been handled.
func (f *follower) catchUp(ctx context.Context) error {
	end, err := f.awaitEnd(ctx)
	for err == nil && f.last.Load() < end {
		if !pause(ctx) {
			return fmt.Errorf("the stream %s ends at %d, but could be read only to %d", f.stream, end, f.last.Load())
		}
	}
	return err
}

func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryPause):
		return true
	}
}
