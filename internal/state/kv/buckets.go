package kv

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/internal/state/bus"
)

// Retention is how long a finished gang can be asked about, and how long a clientId or a
// CloudEvent's id is remembered, unless the store needs the room sooner.
const Retention = 7 * 24 * time.Hour

const (
	gangsBucket    = "MUSTER_GANGS"
	finishedBucket = "MUSTER_FINISHED"
	intakeBucket   = "MUSTER_INTAKE"
	controlBucket  = "MUSTER_CONTROL"
	// simulatedBucket exists only once a simulated cluster has opened it.
	simulatedBucket = "MUSTER_SIMULATED"
)

// maxHistory is never reached, because each write rolls up the earlier writes to its key. A limit of 1 would
// not do: the server leaves no trace on disk of what a limit removes, so after a crash a key whose last
// value had expired would come back with an earlier value. A rollup does leave a trace.
const maxHistory = 64

// Bucket is a set of keys. Keys that begin with "chunk." are reserved for the chunks of large values.
type Bucket struct {
	// Now is the clock by which a writer notices that it has stalled. Tests may replace it before they use the bucket.
	Now func() time.Time

	name    string
	js      jetstream.JetStream
	stream  jetstream.Stream
	formats bus.Formats
	// bus is nil in a bucket that was opened with [Attach].
	bus *bus.Bus
}

func streamName(bucket string) string    { return "KV_" + bucket }
func subjectPrefix(bucket string) string { return "$KV." + bucket + "." }

// Open creates the bucket if it is missing. Its values expire after maxAge, unless that is 0.
func Open(ctx context.Context, b *bus.Bus, name string, share bus.Share, maxAge time.Duration) (*Bucket, error) {
	stream, err := b.Ensure(ctx, bus.Stream{Share: share, StreamConfig: jetstream.StreamConfig{
		Name:              streamName(name),
		Subjects:          []string{subjectPrefix(name) + ">"},
		MaxMsgsPerSubject: maxHistory,
		MaxAge:            maxAge,
		Discard:           jetstream.DiscardNew,
		AllowRollup:       true,
		DenyDelete:        true,
		AllowMsgTTL:       true,
	}})
	return &Bucket{Now: time.Now, name: name, js: b.JetStream(), stream: stream, formats: b.Formats, bus: b}, err
}

// Attach opens a bucket that must exist already.
func Attach(ctx context.Context, js jetstream.JetStream, name string) (*Bucket, error) {
	stream, err := js.Stream(ctx, streamName(name))
	return &Bucket{Now: time.Now, name: name, js: js, stream: stream}, err
}

// Stream returns the name of the bucket's stream.
func (b *Bucket) Stream() string { return streamName(b.name) }

// subject returns the subject of a key, or the subject filter for a key with wildcards.
func (b *Bucket) subject(key string) string { return subjectPrefix(b.name) + key }

// keyOf is the inverse of subject.
func (b *Bucket) keyOf(subject string) string { return subject[len(subjectPrefix(b.name)):] }

// Buckets are the buckets that the services share.
type Buckets struct {
	// Gangs has the records of live gangs, and the tombstones of ended gangs.
	Gangs *Bucket
	// Finished has the records of ended gangs.
	Finished *Bucket
	// Intake has decisions, tickets, adoptions, parked values, and tenants' durable watches.
	Intake *Bucket
	// Control has leases, plans, nodes, histories of run times, open advice, and the installation's ids.
	Control *Bucket
}

// OpenBuckets opens the shared buckets, and creates those that are missing.
func OpenBuckets(ctx context.Context, b *bus.Bus) (Buckets, error) {
	var buckets Buckets
	definitions := []struct {
		field  **Bucket
		name   string
		share  bus.Share
		maxAge time.Duration
	}{
		{&buckets.Gangs, gangsBucket, 13, 0},
		{&buckets.Finished, finishedBucket, 20, Retention},
		{&buckets.Intake, intakeBucket, 13, 0},
		{&buckets.Control, controlBucket, 2, 0},
	}
	for _, definition := range definitions {
		bucket, err := Open(ctx, b, definition.name, definition.share, definition.maxAge)
		if err != nil {
			return Buckets{}, err
		}
		*definition.field = bucket
	}
	return buckets, nil
}
