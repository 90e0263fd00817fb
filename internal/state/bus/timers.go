package bus

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// SendAt sets a timer: the server sends the work at the given time, whether or not any service is running then.
// Setting a timer again for the same key and time changes nothing.
func (t Topic[T]) SendAt(ctx context.Context, b *Bus, at time.Time, key string, data T) error {
	body, err := t.encode(b.Formats, data)
	if err != nil {
		return err
	}
	msg := newCloudEventMsg(Timer{Key: key, At: at}.subject(), body)
	// jetstream.WithScheduleAt drops the fraction of a second, so the timer would fire early.
	msg.Header.Set("Nats-Schedule", "@at "+at.UTC().Format(time.RFC3339Nano))
	return b.send(ctx, msg, jetstream.WithScheduleTarget(t.Subject(key)))
}

// Timer is a timer that [Topic.SendAt] has set, and that is not due yet.
type Timer struct {
	Key string
	At  time.Time
	// listedThrough is the stream's last sequence at the time when the timer was listed.
	listedThrough uint64
}

func (t Timer) subject() string {
	return timerPrefix + t.Key + "." + strconv.FormatInt(t.At.UnixNano(), 10)
}

// Timers lists the timers that are set. If there are very many, it may miss some.
func (b *Bus) Timers(ctx context.Context) ([]Timer, error) {
	through, err := b.LastSeq(ctx, Work)
	if err != nil {
		return nil, err
	}
	info, err := b.streams[Work].Info(ctx, jetstream.WithSubjectFilter(timerPrefix+"*.*"))
	if err != nil {
		return nil, err
	}
	var timers []Timer
	for subject := range info.State.Subjects {
		key, at, _ := strings.Cut(strings.TrimPrefix(subject, timerPrefix), ".")
		if nanoseconds, err := strconv.ParseInt(at, 10, 64); err == nil {
			timers = append(timers, Timer{Key: key, At: time.Unix(0, nanoseconds), listedThrough: through})
		}
	}
	return timers, nil
}

// CancelTimer removes a timer, unless the timer has been set again since it was listed.
func (b *Bus) CancelTimer(ctx context.Context, t Timer) error {
	return b.streams[Work].Purge(ctx, jetstream.WithPurgeSubject(t.subject()), jetstream.WithPurgeSequence(t.listedThrough+1))
}
