package bus

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
)

// NextEvent is the first event on a subject after a sequence. Its Seq is 0 if there is none.
func (b *Bus) NextEvent(ctx context.Context, subject string, after uint64) (Message, error) {
	msg, err := b.open[events.Stream].GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Message{}, nil
	} else if err != nil {
		return Message{}, err
	}
	return Message{Subject: msg.Subject, Body: msg.Data, Seq: msg.Sequence, Stored: msg.Time}, nil
}
