package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-scheduler/muster/events"
)

// The streams, besides events.Stream. Clients publish to the first three only.
const (
	Submissions = "MUSTER_SUBMISSIONS"
	Uploads     = "MUSTER_UPLOADS"
	Requests    = "MUSTER_REQUESTS"
	Work        = "MUSTER_WORK"
	DeadLetters = "MUSTER_DEAD_LETTERS"
)

// UploadRetention is how long the parts of a large job file wait for validate.
const UploadRetention = 24 * time.Hour

const retention = 30 * 24 * time.Hour

// A message that the stream drops as a duplicate gets no verdict, so intake has
// the shortest window that the server allows.
const noDeduplication = 100 * time.Millisecond

func streams() []jetstream.StreamConfig {
	queue := jetstream.WorkQueuePolicy
	return []jetstream.StreamConfig{
		{Name: Submissions, Subjects: []string{events.SubmitSubject(">")}, Retention: queue, Duplicates: noDeduplication},
		{Name: Uploads, Subjects: []string{events.UploadSubject("*", "*", "*")}, MaxAge: UploadRetention, MaxMsgsPerSubject: 1},
		{Name: Requests, Subjects: []string{events.CancelSubject("*", "*"), events.PreemptSubject("*", "*")}, Retention: queue},
		// Schedules force rollups on, so no client may publish here.
		{Name: Work, Subjects: []string{workPrefix + ">", timerPrefix + ">"}, Retention: queue, AllowMsgSchedules: true, AllowRollup: true},
		{Name: events.Stream, Subjects: []string{"muster.events.>"}, MaxAge: retention},
		{Name: DeadLetters, Subjects: []string{deadPrefix + "*"}, MaxAge: retention},
	}
}

// Bus is a connection to Muster's streams. It is safe for concurrent use.
type Bus struct {
	js       jetstream.JetStream
	log      *slog.Logger
	metrics  metrics
	replicas int
	streams  map[string]jetstream.Stream
}

// Open creates whichever streams are missing, with that many replicas.
func Open(ctx context.Context, nc *nats.Conn, replicas int, log *slog.Logger, registry prometheus.Registerer) (*Bus, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	b := &Bus{js: js, log: log, metrics: newMetrics(registry), replicas: replicas, streams: map[string]jetstream.Stream{}}
	for _, config := range streams() {
		if b.streams[config.Name], err = b.Ensure(ctx, config); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// Ensure creates a stream if it is missing. It never changes one that exists,
// so an operator's settings stand.
func (b *Bus) Ensure(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := b.js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config.Replicas = b.replicas
		stream, err = b.js.CreateStream(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", config.Name, err)
	}
	return stream, nil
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
	msg, err := b.streams[stream].GetMsg(ctx, 1, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Message{}, false, nil
	} else if err != nil {
		return Message{}, false, err
	}
	return Message{Subject: msg.Subject, Header: msg.Header, Body: msg.Data, Seq: msg.Sequence, Stored: msg.Time}, true, nil
}
