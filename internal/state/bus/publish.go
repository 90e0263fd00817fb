package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
)

const (
	checkedPrefix = "muster.checked."
	workPrefix    = "muster.work."
	timerPrefix   = "muster.timer."
	deadPrefix    = "muster.dead."
)

// Format is the version of all that Muster stores: values and work.
const Format = 1

// ErrNewerFormat means that a later version of Muster wrote the data. The
// message comes back until a replica that understands it takes it.
var ErrNewerFormat = errors.New("stored by a newer version of Muster; upgrade this one")

// Announce stores a public event. The stream drops a prompt repeat.
func (b *Bus) Announce(ctx context.Context, e events.Event) error {
	body, err := e.MarshalJSON()
	if err != nil {
		return err
	}
	for pause := 2 * time.Millisecond; ; pause *= 2 {
		err = b.publish(ctx, newMsg(events.Subject(e.Queue(), e.Subject, e.Kind), body), jetstream.WithMsgID(e.ID))
		if refusal, ok := errors.AsType[*jetstream.APIError](err); !ok || refusal.ErrorCode != errCodeRepeatInFlight || pause > time.Second {
			return err
		}
		time.Sleep(pause)
	}
}

// A replicated stream gives this code while another writer's copy of the event is on its way.
const errCodeRepeatInFlight jetstream.ErrorCode = 10158

// LastEvent is the number of the gang's last stored event, or 0.
func (b *Bus) LastEvent(ctx context.Context, queue, gang string) (int, error) {
	msg, err := b.open[events.Stream].GetLastMsgForSubject(ctx, events.Subject(queue, gang, ""))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	e, err := events.Decode(msg.Data)
	return e.Sequence, err
}

// send keeps part of a stream for the messages that matter most.
func (b *Bus) send(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) error {
	var stream string
	var err error
	switch {
	case strings.HasPrefix(msg.Subject, checkedPrefix):
		stream, err = Checked, b.admitChecked(ctx, msg)
	case strings.HasPrefix(msg.Subject, timerPrefix):
		// Timers are refused first, so that they never take the room of the reports that end gangs.
		stream, err = Work, b.admitWork(ctx, msg, 0.9)
	case strings.HasPrefix(msg.Subject, workPrefix):
		stream, err = Work, b.admitWork(ctx, msg, 0.95)
	default:
		return b.publish(ctx, msg, opts...)
	}
	if err != nil {
		return fmt.Errorf("publish to %s: %w", stream, err)
	}
	defer b.Wrote(stream, msg.Size())
	return b.publish(ctx, msg, opts...)
}

// admitWork refuses before the stream would drop its oldest.
func (b *Bus) admitWork(ctx context.Context, msg *nats.Msg, mark float64) error {
	usage, err := b.Usage(ctx, Work)
	if err == nil && usage.Fill(int64(msg.Size())) >= mark {
		return ErrFull
	}
	return err
}

// admitChecked keeps the second half of the stream for queues that have nothing in it.
func (b *Bus) admitChecked(ctx context.Context, msg *nats.Msg) error {
	usage, err := b.Usage(ctx, Checked)
	switch {
	case err != nil:
		return err
	case int64(msg.Size()) > usage.Limit/4:
		return nats.ErrMaxPayload
	case usage.Fill(int64(msg.Size())) < 0.5:
		return nil
	}
	_, waiting, err := b.Oldest(ctx, Checked, msg.Subject)
	if waiting {
		return ErrFull
	}
	return err
}

func (b *Bus) publish(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) error {
	if _, err := b.js.PublishMsg(ctx, msg, opts...); err != nil {
		return fmt.Errorf("publish to %s: %w", msg.Subject, err)
	}
	return nil
}

func newMsg(subject string, body []byte) *nats.Msg {
	return &nats.Msg{Subject: subject, Data: body, Header: nats.Header{"Content-Type": {events.ContentType}}}
}
