package kv

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/internal/state/bus"
)

// Entry is one write to a key, as a scan or a walk finds it.
type Entry struct {
	bus.Entry
	Key string
}

func (e Entry) chunks() string { return nats.Header(e.Header).Get(chunksHeader) }

// Revision returns the revision of the last write to the bucket.
func (b *Bucket) Revision(ctx context.Context) (uint64, error) { return b.bus.LastSeq(ctx, b.Stream()) }

// Count returns the number of entries that match the filter, without reading them.
func (b *Bucket) Count(ctx context.Context, filter string) (int, error) {
	consumer, err := b.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		FilterSubject: b.subject(filter),
		AckPolicy:     jetstream.AckNonePolicy,
		MemoryStorage: true,
		Replicas:      1,
	})
	if err != nil {
		return 0, err
	}
	info := consumer.CachedInfo()
	_ = b.stream.DeleteConsumer(ctx, info.Name) // If this fails, the consumer expires.
	return int(info.NumPending), nil
}

// Walk visits the entries whose keys match the walk's filter, oldest first. It is for a caller that frees room.
// Chunks are not visited. If the filter is ">", their bytes are added to those of the entry that names them.
func (b *Bucket) Walk(ctx context.Context, w bus.Walk, visit func(Entry) error) error {
	bytesBySet := map[string]int64{} // Chunks come before the entry that names them.
	return b.resume(ctx, w, new(uint64), func(e Entry) error {
		if strings.HasPrefix(e.Key, chunkPrefix) {
			bytesBySet[setOfChunk(e.Key)] += e.Bytes
			return nil
		}
		set := setInHeader(e.chunks())
		e.Bytes += bytesBySet[set]
		delete(bytesBySet, set)
		return visit(e)
	})
}

// resume is [bus.Walk.Resume] for a walk whose filter matches keys.
func (b *Bucket) resume(ctx context.Context, w bus.Walk, revision *uint64, visit func(Entry) error) error {
	w.Filter = b.subject(w.Filter)
	return w.Resume(ctx, b.stream, revision, func(stored bus.Entry) error {
		return visit(Entry{Entry: stored, Key: b.keyOf(stored.Subject)})
	})
}

// Decode decodes the value of an entry that was read with its body. It returns ErrNotFound for a delete marker.
// If the value's chunks have been dropped since the entry was read, it decodes the key's current value instead.
func (b *Bucket) Decode(ctx context.Context, e Entry, v any) error {
	err := b.decode(ctx, e.Key, e.Header, e.Body, v)
	if errors.Is(err, errChunkMissing) {
		_, err = b.Get(ctx, e.Key, v)
	}
	return err
}

// Remove removes an entry and its chunks, and leaves no marker. A later write to the entry's key stays.
func (b *Bucket) Remove(ctx context.Context, e Entry) error {
	return b.RemoveOldest(ctx, e.Key, []Entry{e})
}

// RemoveOldest is [Bucket.Remove] for many entries at once. They must be the oldest that match the filter, in order.
func (b *Bucket) RemoveOldest(ctx context.Context, filter string, oldest []Entry) error {
	if len(oldest) == 0 {
		return nil
	}
	if err := b.purgeThrough(ctx, filter, oldest[len(oldest)-1].Seq); err != nil {
		return err
	}
	for _, e := range oldest {
		b.dropChunks(ctx, e.chunks())
	}
	return nil
}

// RemoveMarkers removes the markers that [Bucket.Drop] has left after a revision, and advances the revision.
// The filter must not match any key on which [Bucket.Delete] is used.
func (b *Bucket) RemoveMarkers(ctx context.Context, filter string, revision *uint64) error {
	return b.scanHeaders(ctx, filter, revision, func(e Entry) error {
		if !isDeleteMarker(e.Header) {
			return nil
		}
		return b.Remove(ctx, e)
	})
}
