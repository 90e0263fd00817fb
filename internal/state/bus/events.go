package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
)

// Announce stores a public event. The stream drops an event whose id it has stored within its duplicate window.
func (b *Bus) Announce(ctx context.Context, e events.Event) error {
	body, err := e.MarshalJSON()
	if err != nil {
		return err
	}
	subject := events.Subject(e.Queue(), e.Subject, e.Kind)
	for pause := 2 * time.Millisecond; ; pause *= 2 {
		err := b.publish(ctx, newCloudEventMsg(subject, body), jetstream.WithMsgID(e.ID))
		if !HasCode(err, errCodeDuplicateInFlight) || pause > time.Second {
			return err
		}
		time.Sleep(pause)
	}
}

// LastEvent returns the number of the gang's last stored event, or 0 if there is none.
func (b *Bus) LastEvent(ctx context.Context, queue, gang string) (int, error) {
	msg, err := b.streams[events.Stream].GetLastMsgForSubject(ctx, events.Subject(queue, gang, ""))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	e, err := events.Decode(msg.Data)
	return e.Sequence, err
}

// GangEvents returns the subjects that match every gang's events of the given kinds.
func GangEvents(kinds ...events.Kind) []string {
	subjects := make([]string, len(kinds))
	for i, kind := range kinds {
		subjects[i] = events.Subject("", "", kind)
	}
	return subjects
}
