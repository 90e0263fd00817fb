package kv

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/internal/state/bus"
)

// ErrConflict means that the key is no longer at the given version.
var ErrConflict = errors.New("changed by another writer")

// NotWritten reports whether an error proves that a write did not happen. After any other error, it may have.
func NotWritten(err error) bool {
	return errors.Is(err, ErrConflict) || errors.Is(err, errStalled) || bus.Refused(err)
}

// IgnoreConflict returns nil for [ErrConflict], and any other error unchanged.
func IgnoreConflict(err error) error {
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}

const (
	// markerTTL is how long a deleted key keeps a marker, so that a stalled writer that saw no value cannot create the key.
	markerTTL = time.Hour
	// errCodeWriteInFlight is given by a replicated stream while an earlier write to the key is being stored.
	errCodeWriteInFlight jetstream.ErrorCode = 10164
)

// Put writes v if the key is still at the old version, and otherwise returns [ErrConflict].
// The value expires after ttl, which must be in whole seconds, unless ttl is 0.
func (b *Bucket) Put(ctx context.Context, key string, v any, old Version, ttl time.Duration) (Version, error) {
	format, err := b.formats.ForWriting(bus.KindOfKey(b.name, key))
	if err != nil {
		return Version{}, err
	}
	body, err := json.Marshal(v)
	if err != nil {
		return Version{}, err
	}
	w := write{key: key, header: nats.Header{formatHeader: {strconv.Itoa(format)}}, body: body, old: old, ttl: ttl}
	chunked, err := b.needsChunks(ctx, len(body))
	if err != nil {
		return Version{}, err
	}
	if chunked {
		return b.putChunked(ctx, w)
	}
	return b.compareAndSet(ctx, w)
}

// Update applies change to the key's value, or to the zero value if there is none, and writes the result.
// After a conflict it starts again. It writes nothing if change returns false.
func Update[T any](ctx context.Context, b *Bucket, key string, ttl time.Duration, change func(*T) bool) (T, error) {
	for {
		v, version, err := Find[T](ctx, b, key)
		if err != nil {
			return v, err
		}
		changed := change(&v)
		if !changed {
			return v, nil
		}
		_, err = b.Put(ctx, key, v, version, ttl)
		if !errors.Is(err, ErrConflict) {
			return v, err
		}
	}
}

// Delete removes the key's value if the key is still at the old version. It leaves a marker for an hour.
func (b *Bucket) Delete(ctx context.Context, key string, old Version) error {
	return b.writeMarker(ctx, key, old, markerTTL)
}

// Drop is [Bucket.Delete] for a key that is only ever created with [Unless]. Such a key needs
// no marker, so the marker expires after a second, and scans do not have to skip it.
func (b *Bucket) Drop(ctx context.Context, key string, old Version) error {
	return b.writeMarker(ctx, key, old, time.Second)
}

func (b *Bucket) writeMarker(ctx context.Context, key string, old Version, ttl time.Duration) error {
	_, err := b.compareAndSet(ctx, write{key: key, header: nats.Header{operationHeader: {"DEL"}}, old: old, ttl: ttl})
	return err
}

// Erase removes a key's value and its chunks, whatever its version, and leaves no marker.
func (b *Bucket) Erase(ctx context.Context, key string) error {
	version, err := b.Version(ctx, key)
	if err != nil {
		return err
	}
	if version.revision == 0 {
		return nil
	}
	if err := b.purgeThrough(ctx, key, version.revision); err != nil {
		return err
	}
	b.dropChunks(ctx, version.chunks)
	return nil
}

// Purge removes every key that begins with the prefix and a dot, and their chunks. It leaves no markers.
func (b *Bucket) Purge(ctx context.Context, prefix string) error {
	valuesErr := b.purgeBelow(ctx, prefix)
	chunksErr := b.purgeBelow(ctx, chunkPrefix+prefix)
	return errors.Join(valuesErr, chunksErr)
}

func (b *Bucket) purgeBelow(ctx context.Context, prefix string) error {
	return b.stream.Purge(ctx, jetstream.WithPurgeSubject(b.subject(prefix+".>")))
}

// purgeThrough removes the writes that match the filter, up to and including a revision.
func (b *Bucket) purgeThrough(ctx context.Context, filter string, revision uint64) error {
	return b.stream.Purge(ctx, jetstream.WithPurgeSubject(b.subject(filter)), jetstream.WithPurgeSequence(revision+1))
}

// write is a message to store under a key, on condition that the key is at the old version.
type write struct {
	key    string
	header nats.Header
	body   []byte
	old    Version
	ttl    time.Duration
}

// compareAndSet stores the write, and then drops the chunks of the value that it has replaced.
func (b *Bucket) compareAndSet(ctx context.Context, w write) (Version, error) {
	if w.old.revision != 0 {
		w.header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	}
	msg := &nats.Msg{Subject: b.subject(w.key), Header: w.header, Data: w.body}
	condition := jetstream.WithExpectLastSequenceForSubject(w.old.revision, b.subject(cmp.Or(w.old.unless, w.key)))
	ack, err := b.publish(ctx, msg, condition, jetstream.WithMsgTTL(w.ttl))
	if bus.HasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) || bus.HasCode(err, errCodeWriteInFlight) {
		return Version{}, ErrConflict
	}
	if err != nil {
		return Version{}, fmt.Errorf("put %s: %w", w.key, err)
	}
	b.dropChunks(ctx, w.old.chunks)
	return Version{revision: ack.Sequence, chunks: w.header.Get(chunksHeader)}, nil
}

func (b *Bucket) publish(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	if b.bus != nil {
		defer b.bus.CountWrite(b.Stream(), msg.Size())
	}
	return b.js.PublishMsg(ctx, msg, opts...)
}
