package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
)

// The streams, besides events.Stream. Clients publish to the first three only.
const (
	Submissions = "MUSTER_SUBMISSIONS"
	Uploads     = "MUSTER_UPLOADS"
	Requests    = "MUSTER_REQUESTS"
	Checked     = "MUSTER_CHECKED"
	Work        = "MUSTER_WORK"
	DeadLetters = "MUSTER_DEAD_LETTERS"
	Logs        = "MUSTER_LOGS"
)

// LogPrefix begins the subjects of [Logs], which has the last output of Pods that Muster deleted.
const LogPrefix = "muster.log."

// UploadRetention is how long the parts of a large job file wait for validate.
const UploadRetention = 24 * time.Hour

const (
	retention    = 30 * 24 * time.Hour
	logRetention = 7 * 24 * time.Hour
	// A message that the stream drops as a duplicate gets no verdict, so intake has
	// the shortest window that the server allows.
	noDeduplication = 100 * time.Millisecond
	// These keep one queue's flood of small files from taking all the room. A stream can limit only a subject's count.
	submissionsPerQueue = 50_000
	checkedPerQueue     = 500
)

// Sizing is for the streams and buckets that do not exist yet.
type Sizing struct {
	Replicas int
	// Bytes is what they share, on each replica.
	Bytes int64
}

// Share is a stream's or a bucket's part of [Sizing.Bytes], in hundredths.
type Share int64

// streams refuse a message when full, unless all that they hold is history.
func (b *Bus) streams() []jetstream.StreamConfig {
	const queue, refuse = jetstream.WorkQueuePolicy, jetstream.DiscardNew
	return []jetstream.StreamConfig{
		{
			Name: Submissions, Subjects: []string{events.SubmitSubject(">")}, MaxBytes: b.Bytes(5), Retention: queue, Duplicates: noDeduplication,
			Discard: refuse, DiscardNewPerSubject: true, MaxMsgsPerSubject: submissionsPerQueue,
		},
		{Name: Uploads, Subjects: []string{events.UploadSubject("*", "*", "*")}, MaxBytes: b.Bytes(3), MaxAge: UploadRetention, MaxMsgsPerSubject: 1},
		{
			Name: Requests, Subjects: []string{events.CancelSubject("*", "*"), events.PreemptSubject("*", "*")}, MaxBytes: b.Bytes(1),
			Retention: queue, Discard: refuse,
		},
		{
			Name: Checked, Subjects: []string{"muster.checked.*"}, MaxBytes: b.Bytes(3), Retention: queue,
			Discard: refuse, DiscardNewPerSubject: true, MaxMsgsPerSubject: checkedPerQueue,
		},
		// Schedules force rollups on, so no client may publish here. They also rule out
		// DiscardNew, so it is [Bus.send] that refuses.
		{
			Name: Work, Subjects: []string{workPrefix + ">", timerPrefix + ">"}, MaxBytes: b.Bytes(10), Retention: queue,
			AllowMsgSchedules: true, AllowRollup: true,
		},
		{Name: events.Stream, Subjects: []string{"muster.events.>"}, MaxBytes: b.Bytes(21), MaxAge: retention},
		{Name: Logs, Subjects: []string{LogPrefix + ">"}, MaxBytes: b.Bytes(4), MaxAge: logRetention, MaxMsgsPerSubject: 1},
		{Name: DeadLetters, Subjects: []string{deadPrefix + ">"}, MaxBytes: b.Bytes(1), MaxAge: retention},
	}
}

// Bytes is the limit of a new stream or bucket with that share.
func (b *Bus) Bytes(share Share) int64 { return b.sizing.Bytes / 100 * int64(share) }

const errCodeNoStorage jetstream.ErrorCode = 10047

// Ensure creates a stream if it is missing. It never changes one that exists,
// so an operator's settings stand.
func (b *Bus) Ensure(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := b.js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config.Replicas = b.sizing.Replicas
		stream, err = b.js.CreateStream(ctx, config)
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == errCodeNoStorage {
		err = fmt.Errorf("%w; raise NATS's max_file_store above %d MiB, or lower storage in Muster's configuration", err, b.sizing.Bytes>>20)
	}
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", config.Name, err)
	}
	b.gauges.Store(config.Name, new(gauge))
	return stream, nil
}
