package bus

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
)

// Bus is a connection to Muster's streams. It is safe for concurrent use.
type Bus struct {
	// Formats is nil except in tests, which set it before they use the bus, to add kinds of their own or to act as a
	// later release. It applies to the bus's buckets and to the work that it sends, but not to [Topic.Decode].
	Formats Formats

	js      jetstream.JetStream
	log     *slog.Logger
	metrics metrics
	streams map[string]jetstream.Stream
	// usages has a *usageCache for each open stream, those of buckets included, by the stream's name.
	usages sync.Map

	// sizingMu is held while a stream is created or changed, and guards the fields below.
	sizingMu sync.Mutex
	sizing   Sizing
	// legacySizing is the sizing with which the first release created its streams. It is zero if there are none.
	legacySizing Sizing
	// standalone is true once NATS has refused replicas because it is not a cluster.
	standalone bool
	// pendingResizes has the streams that do not follow the sizing yet, by name.
	pendingResizes map[string]pendingResize
}

// Open creates the streams that are missing, and resizes the others to follow the sizing.
func Open(ctx context.Context, nc *nats.Conn, sizing Sizing, log *slog.Logger, registry prometheus.Registerer) (*Bus, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	b := &Bus{
		js:             js,
		log:            log,
		metrics:        newMetrics(registry),
		streams:        map[string]jetstream.Stream{},
		sizing:         sizing,
		pendingResizes: map[string]pendingResize{},
	}
	existing, err := b.existingStreams(ctx)
	if err != nil {
		return nil, err
	}
	b.legacySizing = inferLegacySizing(existing)
	if sizing.ByDefault {
		// A process whose configuration leaves storage out must not shrink an existing store.
		b.sizing.Bytes = cmp.Or(recordedBytes(existing), b.legacySizing.Bytes, sizing.Bytes)
	}

	err = b.ensureAll(ctx)
	legacyIsSmaller := b.legacySizing.Bytes > 0 && b.legacySizing.Bytes < sizing.Bytes
	if HasCode(err, errCodeNoStorage) && legacyIsSmaller {
		// A stream that this release adds must not keep an installation from starting. It fits in the old storage.
		log.Warn("keeping the storage that the streams were made with", "error", err)
		b.sizing.Bytes = b.legacySizing.Bytes
		err = b.ensureAll(ctx)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Bus) ensureAll(ctx context.Context) error {
	for _, definition := range streams() {
		stream, err := b.Ensure(ctx, definition)
		if err != nil {
			return err
		}
		b.streams[definition.Name] = stream
	}
	return nil
}

// Stream returns one of the streams that [Open] opened.
func (b *Bus) Stream(name string) jetstream.Stream { return b.streams[name] }

// JetStream returns the underlying connection, which the buckets use.
func (b *Bus) JetStream() jetstream.JetStream { return b.js }

// Reconnects returns how often the connection has been lost and made again.
func (b *Bus) Reconnects() uint64 { return b.js.Conn().Stats().Reconnects }

// inBackground calls run in a goroutine. Calling stop cancels run's context and waits for run to return.
func inBackground(ctx context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
