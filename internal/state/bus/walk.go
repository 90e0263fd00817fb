package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	walkBatchSize = 500
	// walkIdleTimeout is when the server deletes the consumer of a walk whose process has died.
	walkIdleTimeout = 5 * time.Minute
)

// ErrStop is returned by a visitor to end a walk early. The walk then returns nil.
var ErrStop = errors.New("the walk has gone far enough")

func ignoreStop(err error) error {
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

// Walk selects messages of a stream to visit. The stream must not be a work queue; see [Bus.Each] for those.
type Walk struct {
	// Filter is a subject, which may have wildcards. An empty filter matches every message.
	Filter string
	// Through is the last sequence to visit.
	Through uint64
	// HeadersOnly leaves the bodies out.
	HeadersOnly bool
}

// Over visits the selected messages, oldest first. It misses no message that the stream has throughout the walk.
func (w Walk) Over(ctx context.Context, stream jetstream.Stream, visit func(Entry) error) error {
	return w.Resume(ctx, stream, new(uint64), visit)
}

// Resume is [Walk.Over] for the messages after the sequence in cursor. It advances the cursor after
// each batch of messages, so a walk that fails keeps most of its progress.
func (w Walk) Resume(ctx context.Context, stream jetstream.Stream, cursor *uint64, visit func(Entry) error) error {
	// Only the leader answers this request. The stream's info could come from a lagging replica during an election.
	newest, err := stream.GetLastMsgForSubject(ctx, w.subject())
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("walk %s: %w", w.subject(), err)
	}
	if newest.Sequence <= *cursor {
		return nil
	}
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		FilterSubject:     w.Filter,
		HeadersOnly:       w.HeadersOnly,
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       *cursor + 1,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: walkIdleTimeout,
	})
	if err != nil {
		return fmt.Errorf("walk %s: %w", w.subject(), err)
	}
	name := consumer.CachedInfo().Name
	defer func() { _ = stream.DeleteConsumer(ctx, name) }() // If this fails, the consumer expires.

	walker := walker{Walk: w, stream: stream, consumer: consumer, newestAtStart: newest.Sequence, visit: visit}
	return ignoreStop(walker.run(ctx, cursor))
}

func (w Walk) subject() string { return cmp.Or(w.Filter, ">") }

// walker is a walk in progress.
type walker struct {
	Walk
	stream   jetstream.Stream
	consumer jetstream.Consumer
	visit    func(Entry) error
	// newestAtStart is the sequence of the last matching message that the leader had when the walk began.
	newestAtStart uint64
	received      uint64
}

func (w *walker) run(ctx context.Context, cursor *uint64) error {
	info := w.consumer.CachedInfo()
	for {
		more, err := w.hasMore(ctx, info)
		if err != nil || !more {
			return err
		}
		if err := w.visitBatch(); err != nil {
			return err
		}
		// A fetch that is cut short looks like a complete one, so compare with what the server has sent.
		info, err = w.consumer.Info(ctx)
		if err != nil {
			return err
		}
		if info.Delivered.Consumer != w.received {
			return fmt.Errorf("walk %s: interrupted after %d messages", w.subject(), w.received)
		}
		*cursor = max(*cursor, info.Delivered.Stream)
	}
}

// hasMore reports whether any message remains to be visited. The consumer may be on a replica
// that lags, so when it stops short of what the leader had at the start, the leader is asked.
func (w *walker) hasMore(ctx context.Context, info *jetstream.ConsumerInfo) (bool, error) {
	if info.NumPending > 0 {
		return true, nil
	}
	if info.Delivered.Stream >= w.newestAtStart {
		return false, nil
	}
	_, err := w.stream.GetMsg(ctx, info.Delivered.Stream+1, jetstream.WithGetMsgSubject(w.subject()))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, nil
	}
	return true, err
}

func (w *walker) visitBatch() error {
	batch, err := w.consumer.FetchNoWait(walkBatchSize)
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		w.received++
		if err := w.visitMessage(msg); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) visitMessage(msg jetstream.Msg) error {
	metadata, err := msg.Metadata()
	if err != nil {
		return err
	}
	if metadata.Sequence.Stream > w.Through {
		return ErrStop
	}
	m := messageOf(msg, metadata)
	entry := Entry{Message: m, Bytes: m.Bytes()}
	if w.HeadersOnly {
		bodyBytes, _ := strconv.ParseInt(msg.Headers().Get(nats.MsgSize), 10, 64)
		entry.Bytes += bodyBytes
	}
	return w.visit(entry)
}
