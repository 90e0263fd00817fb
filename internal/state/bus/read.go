package bus

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// LastSeq returns the sequence of the last message that a stream has stored.
func (b *Bus) LastSeq(ctx context.Context, stream string) (uint64, error) {
	current, err := b.js.Stream(ctx, stream)
	if err != nil {
		return 0, err
	}
	return current.CachedInfo().State.LastSeq, nil
}

// Oldest returns the first message that a stream still has on a subject, or false if there is none.
// In a work queue, that is the first message that has not been handled yet.
func (b *Bus) Oldest(ctx context.Context, stream, subject string) (Message, bool, error) {
	return b.Next(ctx, stream, subject, 0)
}

// Next is [Bus.Oldest] for the messages after a sequence.
func (b *Bus) Next(ctx context.Context, stream, subject string, after uint64) (Message, bool, error) {
	stored, err := b.streams[stream].GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Message{}, false, nil
	}
	if err != nil {
		return Message{}, false, err
	}
	return Message{
		Subject: stored.Subject,
		Header:  stored.Header,
		Body:    stored.Data,
		Seq:     stored.Sequence,
		Stored:  stored.Time,
	}, true, nil
}

// Each visits the messages that a work queue has on a subject, oldest first, until visit returns [ErrStop].
// It does not go on to follow messages that are stored after the call began. It makes one request
// per message, because a work queue allows no second consumer. Use a [Walk] for any other stream.
func (b *Bus) Each(ctx context.Context, stream, subject string, visit func(Message) error) error {
	last, err := b.LastSeq(ctx, stream)
	if err != nil {
		return err
	}
	for after := uint64(0); after < last; {
		m, found, err := b.Next(ctx, stream, subject, after)
		if err != nil || !found {
			return err
		}
		if err := visit(m); err != nil {
			return ignoreStop(err)
		}
		after = m.Seq
	}
	return nil
}

// Waiting lists the messages of a work queue, oldest first, without their headers and bodies.
func (b *Bus) Waiting(ctx context.Context, stream string) ([]Entry, error) {
	var entries []Entry
	err := b.Each(ctx, stream, ">", func(m Message) error {
		withoutContent := Message{Subject: m.Subject, Seq: m.Seq, Stored: m.Stored}
		entries = append(entries, Entry{Message: withoutContent, Bytes: m.Bytes()})
		return nil
	})
	return entries, err
}
