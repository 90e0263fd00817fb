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

const (
	chunkSize   = 256 << 10
	chunkPrefix = "chunk."
	// chunksHeader holds "<name> <count>". Each write has a name of its own, so
	// dropping one version's chunks never touches another's.
	chunksHeader = "Muster-Chunks"
)

var errChunkGone = fmt.Errorf("%w: one of its chunks is missing", ErrUnreadable)

// needsChunks reports whether a value is to be written as chunks. They are compressed, at the
// cost of more round trips, so the fuller a bucket is, the smaller the values that it keeps so.
func (b *Bucket) needsChunks(ctx context.Context, size int) (bool, error) {
	const small, large = 2 << 10, 8 << 10
	if size > chunkSize || size <= small || b.bus == nil {
		return size > chunkSize, nil
	}
	usage, err := b.bus.Usage(ctx, b.name)
	fill := usage.Fill(int64(size))
	return fill >= 0.6 || fill >= 0.25 && size > large, err
}

func (b *Bucket) writeChunks(ctx context.Context, key string, body []byte, ttl time.Duration) (string, error) {
	name, n := chunkPrefix+key+"."+ulid.Make().String(), 0
	if ttl > 0 {
		ttl += time.Minute // they must outlive the value, which is written later
	}
	for chunk := range slices.Chunk(s2.Encode(nil, body), chunkSize) {
		if _, err := b.publish(ctx, &nats.Msg{Subject: b.chunkSubject(name, n), Data: chunk}, jetstream.WithMsgTTL(ttl)); err != nil {
			_ = b.purge(ctx, name) // no value names them
			return "", fmt.Errorf("put %s: %w", key, err)
		}
		n++
	}
	return name + " " + strconv.Itoa(n), nil
}

func (b *Bucket) readChunks(ctx context.Context, chunks string) ([]byte, error) {
	name, count, _ := strings.Cut(chunks, " ")
	n, err := strconv.Atoi(count)
	if err != nil {
		return nil, err
	}
	var packed []byte
	for i := range n {
		msg, err := b.stream.GetLastMsgForSubject(ctx, b.chunkSubject(name, i))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, fmt.Errorf("%w: %s", errChunkGone, name)
		} else if err != nil {
			return nil, err
		}
		packed = append(packed, msg.Data...)
	}
	return s2.Decode(nil, packed)
}

// dropChunks is best effort: a chunk left behind costs only space.
func (b *Bucket) dropChunks(ctx context.Context, chunks string) {
	if name, _, ok := strings.Cut(chunks, " "); ok {
		_ = b.purge(ctx, name)
	}
}

func (b *Bucket) chunkSubject(name string, n int) string {
	return b.prefix + name + "." + strconv.Itoa(n)
}
