package bus

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/oklog/ulid/v2"
)

// Topic is one kind of work that a service takes from others, with its data.
// Its name is its subjects' without "muster." and the key.
type Topic[T any] string

// Subject carries the topic's work about a key, such as a queue or a gang.
func (t Topic[T]) Subject(key string) string { return "muster." + string(t) + "." + key }

// Send stores work for the topic's service. It returns [nats.ErrMaxPayload] for data that
// is too large for a message, or for its stream.
func (t Topic[T]) Send(ctx context.Context, b *Bus, key string, data T) error {
	body, err := t.encode(data)
	if err != nil {
		return err
	}
	return b.send(ctx, newMsg(t.Subject(key), body))
}

// SendAt has the server send the work at a time, whichever services are up
// then. Asking again for the same key and time changes nothing.
func (t Topic[T]) SendAt(ctx context.Context, b *Bus, at time.Time, key string, data T) error {
	body, err := t.encode(data)
	if err != nil {
		return err
	}
	msg := newMsg(Timer{Key: key, At: at}.subject(), body)
	// WithScheduleAt would drop the fraction of a second, and fire early.
	msg.Header.Set("Nats-Schedule", "@at "+at.UTC().Format(time.RFC3339Nano))
	return b.send(ctx, msg, jetstream.WithScheduleTarget(t.Subject(key)))
}

// Timer is one that [Topic.SendAt] has set, and that is not yet due.
type Timer struct {
	Key string
	At  time.Time
	// through is the stream's end when it was listed.
	through uint64
}

// Timers lists them. If there are very many, it may miss some.
func (b *Bus) Timers(ctx context.Context) ([]Timer, error) {
	through, err := b.LastSeq(ctx, Work)
	if err != nil {
		return nil, err
	}
	info, err := b.open[Work].Info(ctx, jetstream.WithSubjectFilter(timerPrefix+"*.*"))
	if err != nil {
		return nil, err
	}
	var timers []Timer
	for subject := range info.State.Subjects {
		key, at, _ := strings.Cut(strings.TrimPrefix(subject, timerPrefix), ".")
		if nanos, err := strconv.ParseInt(at, 10, 64); err == nil {
			timers = append(timers, Timer{Key: key, At: time.Unix(0, nanos), through: through})
		}
	}
	return timers, nil
}

// CancelTimer removes a timer, unless it has been set again since it was listed.
func (b *Bus) CancelTimer(ctx context.Context, t Timer) error {
	return b.open[Work].Purge(ctx, jetstream.WithPurgeSubject(t.subject()), jetstream.WithPurgeSequence(t.through+1))
}

func (t Timer) subject() string {
	return timerPrefix + t.Key + "." + strconv.FormatInt(t.At.UnixNano(), 10)
}

// Carries reports whether the message is on this topic.
func (t Topic[T]) Carries(m Message) bool { return strings.HasPrefix(m.Subject, t.Subject("")) }

// Decode reads a message on this topic.
func (t Topic[T]) Decode(m Message) (data T, err error) {
	var ce event.Event
	if err := ce.UnmarshalJSON(m.Body); err != nil {
		return data, Permanent(err)
	}
	if format, _ := types.ToInteger(ce.Extensions()["format"]); format > Format {
		return data, ErrNewerFormat
	}
	return data, Permanent(json.Unmarshal(ce.Data(), &data))
}

func (t Topic[T]) encode(data T) ([]byte, error) {
	ce := event.New()
	ce.SetID(ulid.Make().String())
	ce.SetSource("/muster")
	ce.SetType("dev.muster." + string(t))
	ce.SetExtension("format", Format)
	if err := ce.SetData(event.ApplicationJSON, data); err != nil {
		return nil, err
	}
	return ce.MarshalJSON()
}
