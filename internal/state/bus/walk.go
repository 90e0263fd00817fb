package bus

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Entry is a stored message, and the room that it takes.
type Entry struct {
	Message
	Bytes int64
}

// messageOverhead is what NATS counts for a message, besides its subject, header and body.
const messageOverhead = 34

// Bytes is about the room that the message takes in its stream.
func (m Message) Bytes() int64 {
	msg := nats.Msg{Subject: m.Subject, Header: m.Header, Data: m.Body}
	return int64(msg.Size()) + messageOverhead
}

// Waiting lists the messages of a work queue, oldest first, without their headers and bodies.
// It reads each in turn, because a work queue allows no second consumer.
func (b *Bus) Waiting(ctx context.Context, stream string) ([]Entry, error) {
	last, err := b.LastSeq(ctx, stream)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for seq := uint64(0); seq < last; {
		m, found, err := b.Next(ctx, stream, ">", seq)
		if err != nil || !found {
			return entries, err
		}
		entries = append(entries, Entry{Message: Message{Subject: m.Subject, Seq: m.Seq, Stored: m.Stored}, Bytes: m.Bytes()})
		seq = m.Seq
	}
	return entries, nil
}

// Walk says which messages of a stream to visit. It cannot be a work queue.
type Walk struct {
	Filter string
	// Through is the last sequence.
	Through uint64
	// HeadersOnly leaves the bodies out.
	HeadersOnly bool
}

// ErrStop ends a walk early, with no error.
var ErrStop = errors.New("the walk has gone far enough")

// Over visits the messages, oldest first. It may miss the newest, if a replica that lags serves it.
func (w Walk) Over(ctx context.Context, stream jetstream.Stream, visit func(Entry) error) error {
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		FilterSubject: w.Filter, HeadersOnly: w.HeadersOnly, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: 5 * time.Minute,
	})
	if err != nil {
		return fmt.Errorf("walk %s: %w", w.Filter, err)
	}
	defer func() { _ = stream.DeleteConsumer(ctx, consumer.CachedInfo().Name) }() // or it expires
	if err := w.visitAll(ctx, consumer, visit); !errors.Is(err, ErrStop) {
		return err
	}
	return nil
}

func (w Walk) visitAll(ctx context.Context, consumer jetstream.Consumer, visit func(Entry) error) error {
	var received uint64
	for info := consumer.CachedInfo(); info.NumPending > 0; {
		batch, err := consumer.FetchNoWait(500)
		if err != nil {
			return err
		}
		for msg := range batch.Messages() {
			received++
			if err := w.visitOne(msg, visit); err != nil {
				return err
			}
		}
		// A fetch that is cut short looks like the end, so ask the server.
		info, err = consumer.Info(ctx)
		if err != nil {
			return err
		}
		if info.Delivered.Consumer != received {
			return fmt.Errorf("walk %s: interrupted after %d messages", w.Filter, received)
		}
	}
	return nil
}

func (w Walk) visitOne(msg jetstream.Msg, visit func(Entry) error) error {
	meta, err := msg.Metadata()
	if err != nil {
		return err
	}
	if meta.Sequence.Stream > w.Through {
		return ErrStop
	}
	m := Message{Subject: msg.Subject(), Header: msg.Headers(), Body: msg.Data(), Seq: meta.Sequence.Stream, Stored: meta.Timestamp}
	e := Entry{Message: m, Bytes: m.Bytes()}
	if w.HeadersOnly {
		left, _ := strconv.ParseInt(msg.Headers().Get(nats.MsgSize), 10, 64)
		e.Bytes += left
	}
	return visit(e)
}
