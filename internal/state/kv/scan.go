package kv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Scan visits the value of every key that matches the filter. It misses no key
// that exists throughout; one that is written meanwhile may come twice, the
// newer value last. It is for start-up and for questions, never for a hot path.
func Scan[T any](ctx context.Context, b *Bucket, filter string, visit func(key string, v T) error) error {
	return ScanSince(ctx, b, filter, new(uint64), visit)
}

// ScanSince is Scan for the values written after a revision, which it moves on as it goes.
// It does not say which keys were deleted.
func ScanSince[T any](ctx context.Context, b *Bucket, filter string, revision *uint64, visit func(key string, v T) error) error {
	return b.scan(ctx, filter, revision, false, func(msg jetstream.Msg) error { return visitMsg(ctx, b, msg, visit) })
}

// ScanWrites is [ScanSince] for a caller that decodes each value itself, and so can pass over one that
// is unreadable. Decoding returns ErrNotFound for a key that was deleted.
func (b *Bucket) ScanWrites(ctx context.Context, filter string, revision *uint64, visit func(key string, decode func(any) error) error) error {
	return b.scan(ctx, filter, revision, false, func(msg jetstream.Msg) error {
		key := strings.TrimPrefix(msg.Subject(), b.prefix)
		return visit(key, func(v any) error { return b.decodeOrGet(ctx, key, msg.Headers(), msg.Data(), v) })
	})
}

// Keys visits the keys that Scan would, without reading their values.
func (b *Bucket) Keys(ctx context.Context, filter string, visit func(key string)) error {
	return b.scan(ctx, filter, new(uint64), true, func(msg jetstream.Msg) error {
		if msg.Headers().Get(operationHeader) == "" {
			visit(strings.TrimPrefix(msg.Subject(), b.prefix))
		}
		return nil
	})
}

func (b *Bucket) scan(ctx context.Context, filter string, revision *uint64, headersOnly bool, visit func(jetstream.Msg) error) error {
	// Only the leader answers this, whereas any replica gives its own state during an election.
	newest, err := b.stream.GetLastMsgForSubject(ctx, b.prefix+filter)
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && newest.Sequence <= *revision {
		return nil
	} else if err != nil {
		return fmt.Errorf("scan %s: %w", filter, err)
	}
	consumer, err := b.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		FilterSubject: b.prefix + filter, AckPolicy: jetstream.AckNonePolicy, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: *revision + 1,
		HeadersOnly: headersOnly, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return fmt.Errorf("scan %s: %w", filter, err)
	}
	info := consumer.CachedInfo()
	defer func(name string) { _ = b.stream.DeleteConsumer(ctx, name) }(info.Name) // or it expires

	var received uint64
	for {
		if info.NumPending == 0 {
			if behind, err := b.behind(ctx, filter, info.Delivered.Stream, newest.Sequence); err != nil || !behind {
				return err
			}
		}
		batch, err := consumer.FetchNoWait(500)
		if err != nil {
			return err
		}
		for msg := range batch.Messages() {
			received++
			if err := visit(msg); err != nil {
				return err
			}
		}
		// A fetch that is cut short looks like the end, so ask the server.
		info, err = consumer.Info(ctx)
		if err != nil {
			return err
		} else if info.Delivered.Consumer != received {
			return fmt.Errorf("scan %s: interrupted after %d values", filter, received)
		}
		*revision = max(*revision, info.Delivered.Stream)
	}
}

// behind reports whether a consumer that has nothing pending has yet to be given what
// the leader had at the start. It may be reading from a replica that lags.
func (b *Bucket) behind(ctx context.Context, filter string, delivered, start uint64) (bool, error) {
	if delivered >= start {
		return false, nil
	}
	_, err := b.stream.GetMsg(ctx, delivered+1, jetstream.WithGetMsgSubject(b.prefix+filter))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, nil
	}
	return true, err
}

// Watch visits what Scan would, and then every later write, until ctx ends.
func Watch[T any](ctx context.Context, b *Bucket, filter string, visit func(key string, v T) error) error {
	consumer, err := b.stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{FilterSubjects: []string{b.prefix + filter}})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err == nil {
			err = visitMsg(ctx, b, msg, visit)
		}
		if err != nil {
			return err
		}
	}
}

// decodeOrGet reads the key again if the value was replaced, and its chunks dropped, since the message was read.
func (b *Bucket) decodeOrGet(ctx context.Context, key string, header nats.Header, body []byte, v any) error {
	err := b.decode(ctx, header, body, v)
	if errors.Is(err, errChunkGone) {
		_, err = b.Get(ctx, key, v)
	}
	return err
}

func visitMsg[T any](ctx context.Context, b *Bucket, msg jetstream.Msg, visit func(string, T) error) error {
	key := strings.TrimPrefix(msg.Subject(), b.prefix)
	var v T
	err := b.decodeOrGet(ctx, key, msg.Headers(), msg.Data(), &v)
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return fmt.Errorf("read %s: %w", key, err)
	}
	return visit(key, v)
}
