package kv

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// CollectChunks removes, from each of Muster's buckets, the chunks that were written before the cutoff and that no
// value names. A writer leaves such chunks behind if it dies before it writes the value, or after it replaces a value
// and before it drops the old chunks. The cutoff must be at least [OrphanAge] ago; see [Bucket.WriteParts].
//
// It reads no chunk's body. A bucket that has no chunks costs two requests.
func CollectChunks(ctx context.Context, js jetstream.JetStream, cutoff time.Time) error {
	for _, name := range []string{gangsBucket, finishedBucket, intakeBucket, controlBucket, simulatedBucket} {
		bucket, err := Attach(ctx, js, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		if err := bucket.collectChunks(ctx, cutoff); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bucket) collectChunks(ctx context.Context, cutoff time.Time) error {
	type lastChunk struct {
		revision uint64
		stored   time.Time
	}
	sets := map[string]lastChunk{}
	err := b.scanHeaders(ctx, chunkPrefix+">", new(uint64), func(chunk Entry) error {
		sets[setOfChunk(chunk.Key)] = lastChunk{revision: chunk.Seq, stored: chunk.Stored}
		return nil
	})
	if err != nil {
		return err
	}
	for set, last := range sets {
		if !last.stored.Before(cutoff) || keyOfSet(set) == "" {
			continue
		}
		if err := b.removeIfOrphaned(ctx, set, last.revision); err != nil {
			return err
		}
	}
	return nil
}

// removeIfOrphaned removes a set's chunks, up to a revision, unless the current value of their key may name them.
func (b *Bucket) removeIfOrphaned(ctx context.Context, set string, revision uint64) error {
	key := keyOfSet(set)
	value, err := b.lastWrite(ctx, key)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if value != nil {
		named := setInHeader(value.Header.Get(chunksHeader)) == set
		readable := b.checkFormat(key, value.Header) == nil // A newer format may name its chunks in another way.
		if named || !readable {
			return nil
		}
	}
	return b.purgeThrough(ctx, set+".>", revision)
}
