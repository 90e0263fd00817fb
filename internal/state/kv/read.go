package kv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/internal/state/bus"
)

var (
	// ErrNotFound means that the key has no value.
	ErrNotFound = errors.New("not found")
	// ErrUnreadable means that the fault is in one stored value, and not in the connection.
	ErrUnreadable = errors.New("unreadable value")
)

const (
	formatHeader = "Muster-Format"
	// operationHeader is set only on the marker that a deleted key leaves.
	operationHeader = "KV-Operation"
)

func isDeleteMarker(header nats.Header) bool { return header.Get(operationHeader) != "" }

// Version identifies one write to a key. A write succeeds only if the key is still at the version that
// the writer gives. The zero Version is that of a key that has neither a value nor a delete marker.
type Version struct {
	revision uint64
	// chunks is the value's [chunksHeader], if it has one.
	chunks string
	// unless is the filter that was given to [Unless].
	unless string
}

// After reports whether the version is that of a later write to the bucket than other.
func (v Version) After(other Version) bool { return v.revision > other.revision }

// Unless returns a version with which a key can be written only if no key matches the filter.
// The filter must also match the key that is written.
func Unless(filter string) Version { return Version{unless: filter} }

func versionOf(msg *jetstream.RawStreamMsg) Version {
	return Version{revision: msg.Sequence, chunks: msg.Header.Get(chunksHeader)}
}

// lastWrite returns the key's value or delete marker as it is stored, or ErrNotFound if it has neither.
func (b *Bucket) lastWrite(ctx context.Context, key string) (*jetstream.RawStreamMsg, error) {
	msg, err := b.stream.GetLastMsgForSubject(ctx, b.subject(key))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", key, err)
	}
	return msg, nil
}

// Get decodes the key's value into v. For a key with wildcards, it reads the matching value that was
// written last. If it returns ErrNotFound, the version can still be used to write the key.
func (b *Bucket) Get(ctx context.Context, key string, v any) (Version, error) {
	var previous Version
	for {
		msg, err := b.lastWrite(ctx, key)
		if err != nil {
			return Version{}, err
		}
		version := versionOf(msg)
		err = b.decode(ctx, b.keyOf(msg.Subject), msg.Header, msg.Data, v)
		if !errors.Is(err, errChunkMissing) || version == previous {
			return version, err
		}
		// The value may have been replaced, and its chunks dropped, while they were being read.
		previous = version
	}
}

// Find is [Bucket.Get] for a caller that treats a missing key as the zero value.
func Find[T any](ctx context.Context, b *Bucket, key string) (T, Version, error) {
	var v T
	version, err := b.Get(ctx, key, &v)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return v, version, err
}

// Version returns the key's version, without the cost of reading a large value.
func (b *Bucket) Version(ctx context.Context, key string) (Version, error) {
	msg, err := b.lastWrite(ctx, key)
	if errors.Is(err, ErrNotFound) {
		return Version{}, nil
	}
	if err != nil {
		return Version{}, err
	}
	return versionOf(msg), nil
}

func (b *Bucket) decode(ctx context.Context, key string, header nats.Header, body []byte, v any) error {
	if isDeleteMarker(header) {
		return ErrNotFound
	}
	if err := b.checkFormat(key, header); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	if chunks := header.Get(chunksHeader); chunks != "" {
		joined, err := b.readChunks(ctx, chunks)
		if err != nil {
			return err
		}
		body = joined
	}
	if err := json.Unmarshal(body, v); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return nil
}

// checkFormat returns [bus.ErrNewerFormat] if the key's value is in a format that this process cannot read.
func (b *Bucket) checkFormat(key string, header nats.Header) error {
	format, _ := strconv.Atoi(header.Get(formatHeader))
	return b.formats.CheckReadable(bus.KindOfKey(b.name, key), format)
}
