// Package kv keeps JSON values of any size in JetStream KV buckets.
//
// Reads go to the stream's leader, so they are never stale. Every write is a
// compare-and-set and carries the format version. A value too large for one
// message is written first as immutable chunks, so that the one message which
// names them still changes it atomically.
//
// It speaks to a bucket's stream, because the client's KV API turns direct
// reads on and cannot give an update a TTL.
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

var (
	// ErrNotFound means that the key has no value.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that the key is no longer at the given version.
	ErrConflict = errors.New("changed by another writer")
	// ErrUnreadable means that the fault is in one stored value, and not in the connection.
	ErrUnreadable = errors.New("unreadable value")
)

const (
	formatHeader    = "Muster-Format"
	operationHeader = "KV-Operation"
	// A deleted key keeps a marker for this long, so that a stalled writer who
	// saw no value cannot create it again.
	markerTTL = time.Hour
	// history is never reached, because each write rolls up those before it. The server
	// leaves no trace on disk of what a limit removes, so after a crash a key whose last
	// value had expired would come back with an earlier one. A rollup does leave one.
	history = 64
)

// Bucket is a set of keys. Keys that begin with "chunk." are its own.
type Bucket struct {
	js jetstream.JetStream
	// bus is nil in a bucket that was attached.
	bus          *bus.Bus
	stream       jetstream.Stream
	name, prefix string
}

// Version is what a write must match. The zero Version is that of a key that
// has never had a value.
type Version struct {
	revision uint64
	chunks   string
	// unless is set by [Unless].
	unless string
}

// After reports whether the version is of a later write to the bucket.
func (v Version) After(other Version) bool { return v.revision > other.revision }

// Unless is the version of a key that may be written only if no key matches the
// filter, which must match that key too.
func Unless(filter string) Version { return Version{unless: filter} }

// Open creates the bucket if it is missing. Values expire after maxAge, unless it is 0.
func Open(ctx context.Context, b *bus.Bus, name string, share bus.Share, maxAge time.Duration) (*Bucket, error) {
	prefix := "$KV." + name + "."
	stream, err := b.Ensure(ctx, bus.Stream{Share: share, StreamConfig: jetstream.StreamConfig{
		Name: "KV_" + name, Subjects: []string{prefix + ">"}, MaxMsgsPerSubject: history, MaxAge: maxAge,
		Discard: jetstream.DiscardNew, AllowRollup: true, DenyDelete: true, AllowMsgTTL: true,
	}})
	return &Bucket{js: b.JetStream(), bus: b, stream: stream, name: "KV_" + name, prefix: prefix}, err
}

// Attach opens a bucket that exists.
func Attach(ctx context.Context, js jetstream.JetStream, name string) (*Bucket, error) {
	stream, err := js.Stream(ctx, "KV_"+name)
	return &Bucket{js: js, stream: stream, name: "KV_" + name, prefix: "$KV." + name + "."}, err
}

// Stream is the name of the bucket's stream.
func (b *Bucket) Stream() string { return b.name }

// Get decodes the key's value into v. A key with wildcards gives the value last
// written. With ErrNotFound, the version is still good for a Put.
func (b *Bucket) Get(ctx context.Context, key string, v any) (Version, error) {
	var last uint64
	for {
		msg, err := b.stream.GetLastMsgForSubject(ctx, b.prefix+key)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return Version{}, ErrNotFound
		} else if err != nil {
			return Version{}, fmt.Errorf("get %s: %w", key, err)
		}
		version := Version{revision: msg.Sequence, chunks: msg.Header.Get(chunksHeader)}
		err = b.decode(ctx, msg.Header, msg.Data, v)
		if !errors.Is(err, errChunkGone) || msg.Sequence == last {
			return version, err
		}
		last = msg.Sequence // it was replaced while we read it
	}
}

// Version is the key's, without the cost of reading a large value. It is the zero one if there is none.
func (b *Bucket) Version(ctx context.Context, key string) (Version, error) {
	msg, err := b.stream.GetLastMsgForSubject(ctx, b.prefix+key)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Version{}, nil
	} else if err != nil {
		return Version{}, fmt.Errorf("get %s: %w", key, err)
	}
	return Version{revision: msg.Sequence, chunks: msg.Header.Get(chunksHeader)}, nil
}

// Find is Get for a caller to whom a missing key is the zero value.
func Find[T any](ctx context.Context, b *Bucket, key string) (T, Version, error) {
	var v T
	version, err := b.Get(ctx, key, &v)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return v, version, err
}

func (b *Bucket) decode(ctx context.Context, header nats.Header, body []byte, v any) (err error) {
	if header.Get(operationHeader) != "" {
		return ErrNotFound
	}
	if format, _ := strconv.Atoi(header.Get(formatHeader)); format > bus.Format {
		return fmt.Errorf("%w: %w", ErrUnreadable, bus.ErrNewerFormat)
	}
	if chunks := header.Get(chunksHeader); chunks != "" {
		body, err = b.readChunks(ctx, chunks)
		if err != nil {
			return err
		}
	}
	if err := json.Unmarshal(body, v); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return nil
}

// Put writes v if the key is still at the old version. The value expires after
// ttl, in whole seconds, unless that is 0.
func (b *Bucket) Put(ctx context.Context, key string, v any, old Version, ttl time.Duration) (Version, error) {
	body, err := json.Marshal(v)
	if err != nil {
		return Version{}, err
	}
	asChunks, err := b.needsChunks(ctx, len(body))
	if err != nil {
		return Version{}, err
	}
	header := nats.Header{formatHeader: {strconv.Itoa(bus.Format)}}
	var chunks string
	if asChunks {
		chunks, err = b.writeChunks(ctx, key, body, ttl)
		if err != nil {
			return Version{}, err
		}
		header.Set(chunksHeader, chunks)
		body = nil
	}
	revision, err := b.swap(ctx, key, header, body, old, ttl)
	if errors.Is(err, ErrConflict) || bus.Refused(err) {
		b.dropChunks(ctx, chunks) // after any other error, the write may have landed
	}
	return Version{revision: revision, chunks: chunks}, err
}

// Update applies change to the key's value, or to the zero value, until the
// write wins. Nothing is written if change returns false.
func Update[T any](ctx context.Context, b *Bucket, key string, ttl time.Duration, change func(*T) bool) (T, error) {
	for {
		v, version, err := Find[T](ctx, b, key)
		if err != nil || !change(&v) {
			return v, err
		}
		_, err = b.Put(ctx, key, v, version, ttl)
		if !errors.Is(err, ErrConflict) {
			return v, err
		}
	}
}

// Delete removes the key if it is still at the old version.
func (b *Bucket) Delete(ctx context.Context, key string, old Version) error {
	_, err := b.swap(ctx, key, nats.Header{operationHeader: {"DEL"}}, nil, old, markerTTL)
	return err
}

// Drop is Delete for a key that is created only with [Unless]. Its marker goes at
// once, so that scans do not have to pass over it.
func (b *Bucket) Drop(ctx context.Context, key string, old Version) error {
	_, err := b.swap(ctx, key, nats.Header{operationHeader: {"DEL"}}, nil, old, time.Second)
	return err
}

// Erase removes a key's value and its chunks, at any version, and leaves no marker.
func (b *Bucket) Erase(ctx context.Context, key string) error {
	version, err := b.Version(ctx, key)
	if err != nil || version.revision == 0 {
		return err
	}
	if err := b.stream.Purge(ctx, jetstream.WithPurgeSubject(b.prefix+key), jetstream.WithPurgeSequence(version.revision+1)); err != nil {
		return err
	}
	b.dropChunks(ctx, version.chunks)
	return nil
}

// Purge removes the keys that begin with prefix and a dot, and their chunks,
// leaving no marker.
func (b *Bucket) Purge(ctx context.Context, prefix string) error {
	return errors.Join(b.purge(ctx, prefix), b.purge(ctx, chunkPrefix+prefix))
}

func (b *Bucket) purge(ctx context.Context, prefix string) error {
	return b.stream.Purge(ctx, jetstream.WithPurgeSubject(b.prefix+prefix+".>"))
}

func (b *Bucket) publish(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	if b.bus != nil {
		defer b.bus.Wrote(b.name, msg.Size())
	}
	return b.js.PublishMsg(ctx, msg, opts...)
}

// A replicated stream gives this code while an earlier write to the key is in flight.
const errCodeWriteInFlight jetstream.ErrorCode = 10164

func (b *Bucket) swap(ctx context.Context, key string, header nats.Header, body []byte, old Version, ttl time.Duration) (uint64, error) {
	if old.revision != 0 {
		header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	}
	ack, err := b.publish(ctx, &nats.Msg{Subject: b.prefix + key, Header: header, Data: body},
		jetstream.WithExpectLastSequenceForSubject(old.revision, b.prefix+cmp.Or(old.unless, key)), jetstream.WithMsgTTL(ttl))
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok &&
		(refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == errCodeWriteInFlight) {
		return 0, ErrConflict
	} else if err != nil {
		return 0, fmt.Errorf("put %s: %w", key, err)
	}
	b.dropChunks(ctx, old.chunks)
	return ack.Sequence, nil
}
