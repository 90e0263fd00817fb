package bus

import (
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
	sizing  Sizing
	open    map[string]jetstream.Stream
	gauges  sync.Map // the name of each open stream or bucket's stream -> *gauge
}

// Open creates whichever streams are missing.
func Open(ctx context.Context, nc *nats.Conn, sizing Sizing, log *slog.Logger, registry prometheus.Registerer) (*Bus, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	b := &Bus{js: js, log: log, metrics: newMetrics(registry), sizing: sizing, open: map[string]jetstream.Stream{}}
	for _, config := range b.streams() {
		if b.open[config.Name], err = b.Ensure(ctx, config); err != nil {
			return nil, err
		}
	}
	return b, nil
}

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
