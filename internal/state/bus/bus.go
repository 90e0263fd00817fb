package bus

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
)

// Bus is a connection to Muster's streams. It is safe for concurrent use.
type Bus struct {
	js      jetstream.JetStream
	log     *slog.Logger
	metrics metrics
	open    map[string]jetstream.Stream
	gauges  sync.Map // the name of each open stream or bucket's stream -> *gauge

	// sizingMu is held while a stream is made or changed, and guards the rest.
	sizingMu sync.Mutex
	sizing   Sizing
	// unrecorded is how the streams that have no record of their settings were made, if there were any.
	unrecorded Sizing
	// standalone says that NATS has refused replicas, being no cluster.
	standalone bool
	behind     map[string]lag
}

// Open creates whichever streams are missing, and has the others follow the sizing.
func Open(ctx context.Context, nc *nats.Conn, sizing Sizing, log *slog.Logger, registry prometheus.Registerer) (*Bus, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	b := &Bus{js: js, log: log, metrics: newMetrics(registry), sizing: sizing, open: map[string]jetstream.Stream{}, behind: map[string]lag{}}
	b.unrecorded, err = b.inferSizing(ctx)
	if err != nil {
		return nil, err
	}
	if sizing.ByDefault {
		present, err := b.presentBytes(ctx)
		if err != nil {
			return nil, err
		}
		b.sizing.Bytes = cmp.Or(present, sizing.Bytes)
	}
	err = b.ensureAll(ctx)
	if hasCode(err, errCodeNoStorage) && b.unrecorded.Bytes > 0 && b.unrecorded.Bytes < sizing.Bytes {
		// A new stream must not keep an installation from starting. It fits in what the others had.
		log.Warn("keeping the storage that the streams were made with", "error", err)
		b.sizing.Bytes = b.unrecorded.Bytes
		err = b.ensureAll(ctx)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Bus) ensureAll(ctx context.Context) (err error) {
	for _, s := range streams() {
		b.open[s.Name], err = b.Ensure(ctx, s)
		if err != nil {
			return err
		}
	}
	return nil
}

// Stream is one of those that Open made sure of.
func (b *Bus) Stream(name string) jetstream.Stream { return b.open[name] }

// JetStream is the underlying connection, for the buckets.
func (b *Bus) JetStream() jetstream.JetStream { return b.js }

// Reconnects is how often the connection has been lost and made again.
func (b *Bus) Reconnects() uint64 { return b.js.Conn().Stats().Reconnects }

// LastSeq is the sequence of the last message that a stream has stored.
func (b *Bus) LastSeq(ctx context.Context, stream string) (uint64, error) {
	s, err := b.js.Stream(ctx, stream)
	if err != nil {
		return 0, err
	}
	return s.CachedInfo().State.LastSeq, nil
}

// Oldest is the first message on a subject that a stream still has, which in a
// work queue is the first not yet handled. It returns false if there is none.
func (b *Bus) Oldest(ctx context.Context, stream, subject string) (Message, bool, error) {
	return b.Next(ctx, stream, subject, 0)
}

// Next is [Bus.Oldest] for the messages after a sequence.
func (b *Bus) Next(ctx context.Context, stream, subject string, after uint64) (Message, bool, error) {
	msg, err := b.open[stream].GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Message{}, false, nil
	} else if err != nil {
		return Message{}, false, err
	}
	return Message{Subject: msg.Subject, Header: msg.Header, Body: msg.Data, Seq: msg.Sequence, Stored: msg.Time}, true, nil
}
