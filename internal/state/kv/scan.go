package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/internal/state/bus"
)

// Scan visits the value of every key that matches the filter. It misses no key that exists throughout the scan.
// A key that is written meanwhile may be visited twice, with the newer value last.
// Scans are for start-up and for questions, never for a hot path.
func Scan[T any](ctx context.Context, b *Bucket, filter string, visit func(key string, v T) error) error {
	return ScanSince(ctx, b, filter, new(uint64), visit)
}

// ScanSince is [Scan] for the values that were written after a revision. It advances the revision.
// It does not report deleted keys.
func ScanSince[T any](ctx context.Context, b *Bucket, filter string, revision *uint64, visit func(key string, v T) error) error {
	return b.ScanEntries(ctx, filter, revision, func(e Entry) error { return visitValue(ctx, b, e, visit) })
}

// ScanEntries is [ScanSince] for a caller that calls [Bucket.Decode] itself, and so can skip an unreadable value.
// It visits delete markers too.
func (b *Bucket) ScanEntries(ctx context.Context, filter string, revision *uint64, visit func(Entry) error) error {
	return b.resume(ctx, bus.Walk{Filter: filter, Through: math.MaxUint64}, revision, visit)
}

// scanHeaders is [Bucket.ScanEntries] without the bodies.
func (b *Bucket) scanHeaders(ctx context.Context, filter string, revision *uint64, visit func(Entry) error) error {
	return b.resume(ctx, bus.Walk{Filter: filter, Through: math.MaxUint64, HeadersOnly: true}, revision, visit)
}

// Keys visits the keys that [Scan] would visit, without reading their values.
func (b *Bucket) Keys(ctx context.Context, filter string, visit func(key string)) error {
	return b.scanHeaders(ctx, filter, new(uint64), func(e Entry) error {
		if !isDeleteMarker(e.Header) {
			visit(e.Key)
		}
		return nil
	})
}

// WrittenBefore lists the entries that match the filter and were stored before the cutoff, without their bodies.
func (b *Bucket) WrittenBefore(ctx context.Context, filter string, cutoff time.Time) ([]Entry, error) {
	var entries []Entry
	err := b.scanHeaders(ctx, filter, new(uint64), func(e Entry) error {
		if e.Stored.Before(cutoff) {
			entries = append(entries, e)
		}
		return nil
	})
	return entries, err
}

// Watch visits the values that [Scan] would visit, and then every value that is written later, until ctx ends.
func Watch[T any](ctx context.Context, b *Bucket, filter string, visit func(key string, v T) error) error {
	return b.WatchEntries(ctx, filter, 0, func(e Entry) error { return visitValue(ctx, b, e, visit) })
}

// WatchEntries is to [Watch] what [Bucket.ScanEntries] is to [Scan]. It begins after a revision.
func (b *Bucket) WatchEntries(ctx context.Context, filter string, after uint64, visit func(Entry) error) error {
	consumer, err := b.stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{b.subject(filter)},
		DeliverPolicy:  jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:    after + 1,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	// While the client tries to replace a lost consumer, which it does for ever, only Stop ends the call to Next.
	unregister := context.AfterFunc(ctx, messages.Stop)
	defer unregister()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		metadata, err := msg.Metadata()
		if err != nil {
			return err
		}
		e := Entry{Key: b.keyOf(msg.Subject())}
		e.Message = bus.Message{Header: msg.Headers(), Body: msg.Data(), Seq: metadata.Sequence.Stream}
		if err := visit(e); err != nil {
			return err
		}
	}
}

// visitValue decodes an entry and visits its value. It skips a delete marker.
func visitValue[T any](ctx context.Context, b *Bucket, e Entry, visit func(string, T) error) error {
	var v T
	err := b.Decode(ctx, e, &v)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", e.Key, err)
	}
	return visit(e.Key, v)
}
