package kv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/oklog/ulid/v2"
)

// The chunks of one write form a set with the name "chunk.<key>.<ulid>", and have the keys "<name>.0", "<name>.1"
// and so on. Each write has a set of its own, so dropping one version's chunks never touches another version's.
const (
	chunkSize   = 256 << 10
	chunkPrefix = "chunk."
	// chunksHeader, on a value that is stored as chunks, holds "<name> <count>".
	chunksHeader = "Muster-Chunks"
)

var errChunkMissing = fmt.Errorf("%w: one of its chunks is missing", ErrUnreadable)

func chunkKey(set string, index int) string { return set + "." + strconv.Itoa(index) }

// setOfChunk returns the name of the set that a chunk's key belongs to.
func setOfChunk(key string) string { return withoutLastToken(key) }

// keyOfSet returns the key of the value that a set of chunks was written for.
func keyOfSet(set string) string { return withoutLastToken(strings.TrimPrefix(set, chunkPrefix)) }

// setInHeader returns the name of the set in a [chunksHeader].
func setInHeader(chunks string) string {
	set, _, _ := strings.Cut(chunks, " ")
	return set
}

func withoutLastToken(key string) string { return key[:max(strings.LastIndexByte(key, '.'), 0)] }

// needsChunks reports whether a value of that size should be stored as chunks. Chunks are compressed but
// cost more round trips, so the fuller the bucket is, the smaller are the values that it stores as chunks.
func (b *Bucket) needsChunks(ctx context.Context, size int) (bool, error) {
	const (
		small = 2 << 10
		large = 8 << 10
	)
	if size > chunkSize {
		return true, nil
	}
	if size <= small || b.bus == nil {
		return false, nil
	}
	usage, err := b.bus.Usage(ctx, b.Stream())
	if err != nil {
		return false, err
	}
	fill := usage.Fill(int64(size))
	if size > large {
		return fill >= 0.25, nil
	}
	return fill >= 0.6, nil
}

// putChunked stores the write's body as chunks, and then stores a value that only names them.
func (b *Bucket) putChunked(ctx context.Context, w write) (Version, error) {
	set := chunkPrefix + w.key + "." + ulid.Make().String()
	chunks := slices.Collect(slices.Chunk(s2.Encode(nil, w.body), chunkSize))
	w.header.Set(chunksHeader, set+" "+strconv.Itoa(len(chunks)))
	w.body = nil

	var version Version
	mayBeNamed := false
	writeChunks := func(ctx context.Context) error { return b.writeChunks(ctx, set, chunks, w.ttl) }
	writeValue := func(ctx context.Context) (err error) {
		version, err = b.compareAndSet(ctx, w)
		mayBeNamed = !NotWritten(err)
		return err
	}
	err := b.WriteParts(ctx, writeChunks, writeValue)
	if !mayBeNamed {
		_ = b.purgeBelow(ctx, set) // If this fails, CollectChunks removes them.
	}
	return version, err
}

func (b *Bucket) writeChunks(ctx context.Context, set string, chunks [][]byte, valueTTL time.Duration) error {
	var ttl time.Duration
	if valueTTL > 0 {
		ttl = valueTTL + maxWriteTime // The chunks must outlive the value, which is written later.
	}
	for i, chunk := range chunks {
		msg := &nats.Msg{Subject: b.subject(chunkKey(set, i)), Data: chunk}
		if _, err := b.publish(ctx, msg, jetstream.WithMsgTTL(ttl)); err != nil {
			return fmt.Errorf("put %s: %w", keyOfSet(set), err)
		}
	}
	return nil
}

// readChunks returns the body of a value that has the given [chunksHeader].
func (b *Bucket) readChunks(ctx context.Context, chunks string) ([]byte, error) {
	set, countText, _ := strings.Cut(chunks, " ")
	count, err := strconv.Atoi(countText)
	if err != nil {
		return nil, err
	}
	var compressed []byte
	for i := range count {
		chunk, err := b.stream.GetLastMsgForSubject(ctx, b.subject(chunkKey(set, i)))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, fmt.Errorf("%w: %s", errChunkMissing, set)
		}
		if err != nil {
			return nil, err
		}
		compressed = append(compressed, chunk.Data...)
	}
	return s2.Decode(nil, compressed)
}

// dropChunks removes the chunks that a [chunksHeader] names, if any. If that fails, [CollectChunks] removes them.
func (b *Bucket) dropChunks(ctx context.Context, chunks string) {
	if chunks != "" {
		_ = b.purgeBelow(ctx, setInHeader(chunks))
	}
}
