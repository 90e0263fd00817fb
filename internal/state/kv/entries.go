package kv

import (
	"context"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/internal/state/bus"
)

// Entry is one write to a key, for a caller that frees room. Its chunks count in its bytes.
type Entry struct {
	bus.Entry
	Key string
}

// Revision is that of the last write to the bucket.
func (b *Bucket) Revision(ctx context.Context) (uint64, error) { return b.bus.LastSeq(ctx, b.name) }

// Count counts the entries that match the filter, without reading them.
func (b *Bucket) Count(ctx context.Context, filter string) (int, error) {
	consumer, err := b.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		FilterSubject: b.prefix + filter, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
	})
	if err != nil {
		return 0, err
	}
	info := consumer.CachedInfo()
	_ = b.stream.DeleteConsumer(ctx, info.Name) // or it expires
	return int(info.NumPending), nil
}

// Walk visits the entries of the keys that match the walk's filter, oldest first.
// Chunks are counted only if that is ">".
func (b *Bucket) Walk(ctx context.Context, w bus.Walk, visit func(Entry) error) error {
	w.Filter = b.prefix + w.Filter
	chunkBytes := map[string]int64{} // they come before the entry that names them
	return w.Over(ctx, b.stream, func(stored bus.Entry) error {
		e := Entry{Entry: stored, Key: strings.TrimPrefix(stored.Subject, b.prefix)}
		if strings.HasPrefix(e.Key, chunkPrefix) {
			chunkBytes[e.Key[:strings.LastIndexByte(e.Key, '.')]] += e.Bytes
			return nil
		}
		name, _, _ := strings.Cut(e.chunks(), " ")
		e.Bytes += chunkBytes[name]
		delete(chunkBytes, name)
		return visit(e)
	})
}

func (e Entry) chunks() string { return nats.Header(e.Header).Get(chunksHeader) }

// Decode reads the value of an entry from a walk that has bodies. It returns ErrNotFound if there is none.
func (b *Bucket) Decode(ctx context.Context, e Entry, v any) error {
	return b.decodeOrGet(ctx, e.Key, e.Header, e.Body, v)
}

// Remove takes an entry and its chunks away, and leaves no marker. A later write to its key stays.
func (b *Bucket) Remove(ctx context.Context, e Entry) error {
	return b.RemoveOldest(ctx, e.Key, []Entry{e})
}

// RemoveOldest is Remove, in one step, for entries that are the oldest to match the filter.
func (b *Bucket) RemoveOldest(ctx context.Context, filter string, oldest []Entry) error {
	if len(oldest) == 0 {
		return nil
	}
	last := oldest[len(oldest)-1].Seq
	if err := b.stream.Purge(ctx, jetstream.WithPurgeSubject(b.prefix+filter), jetstream.WithPurgeSequence(last+1)); err != nil {
		return err
	}
	for _, e := range oldest {
		b.dropChunks(ctx, e.chunks())
	}
	return nil
}

// RemoveMarkers frees the room of the markers that [Bucket.Drop] has left since a revision,
// which it moves on as it goes. The filter must match no key that [Bucket.Delete] is used on.
func (b *Bucket) RemoveMarkers(ctx context.Context, filter string, revision *uint64) error {
	return b.scan(ctx, filter, revision, true, func(msg jetstream.Msg) error {
		if msg.Headers().Get(operationHeader) == "" {
			return nil
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		marker := Entry{Key: strings.TrimPrefix(msg.Subject(), b.prefix)}
		marker.Seq = meta.Sequence.Stream
		return b.Remove(ctx, marker)
	})
}
