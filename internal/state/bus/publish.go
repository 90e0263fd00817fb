package bus

import (
	"context"
	"fmt"
	"strings"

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

// These are the fractions of a stream's limit from which [Bus.send] turns a message away.
const (
	// maxFillForTimers is the lower limit in the work stream, so that timers never take the room of the reports that end gangs.
	maxFillForTimers = 0.9
	maxFillForWork   = 0.95
	// maxFillForChecked keeps the second half of the checked stream for subjects that have no message in it.
	maxFillForChecked = 0.5
)

// send publishes work if its stream has room for that kind of work. Otherwise it returns [ErrFull].
func (b *Bus) send(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) error {
	var stream string
	var err error
	switch {
	case strings.HasPrefix(msg.Subject, checkedPrefix):
		stream = Checked
		err = b.admitChecked(ctx, msg)
	case strings.HasPrefix(msg.Subject, timerPrefix):
		stream = Work
		err = b.admitWork(ctx, msg, maxFillForTimers)
	case strings.HasPrefix(msg.Subject, workPrefix):
		stream = Work
		err = b.admitWork(ctx, msg, maxFillForWork)
	default:
		return b.publish(ctx, msg, opts...)
	}
	if err != nil {
		return fmt.Errorf("publish to %s: %w", stream, err)
	}
	err = b.publish(ctx, msg, opts...)
	b.CountWrite(stream, msg.Size())
	return err
}

// admitWork turns a message away before the work stream is full, because a full one would drop its oldest message.
func (b *Bus) admitWork(ctx context.Context, msg *nats.Msg, maxFill float64) error {
	usage, err := b.Usage(ctx, Work)
	if err != nil {
		return err
	}
	if usage.Fill(int64(msg.Size())) >= maxFill {
		return ErrFull
	}
	return nil
}

func (b *Bus) admitChecked(ctx context.Context, msg *nats.Msg) error {
	usage, err := b.Usage(ctx, Checked)
	if err != nil {
		return err
	}
	size := int64(msg.Size())
	if size > usage.Limit/4 {
		return nats.ErrMaxPayload
	}
	if usage.Fill(size) < maxFillForChecked {
		return nil
	}
	_, subjectHasMessages, err := b.Oldest(ctx, Checked, msg.Subject)
	if subjectHasMessages {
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

func newCloudEventMsg(subject string, body []byte) *nats.Msg {
	return &nats.Msg{Subject: subject, Data: body, Header: nats.Header{"Content-Type": {events.ContentType}}}
}
