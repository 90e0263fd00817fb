package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/events"
)

const (
	workPrefix  = "muster.work."
	timerPrefix = "muster.timer."
	deadPrefix  = "muster.dead."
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

// Topic is one kind of work that a service takes from others, with its data.
// Its name is its subjects' without "muster." and the key.
type Topic[T any] string

// Subject carries the topic's work about a key, such as a queue or a gang.
func (t Topic[T]) Subject(key string) string { return "muster." + string(t) + "." + key }

// Send stores work for the topic's service.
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
	msg := newMsg(timerPrefix+key+"."+strconv.FormatInt(at.UnixNano(), 10), body)
	// WithScheduleAt would drop the fraction of a second, and fire early.
	msg.Header.Set("Nats-Schedule", "@at "+at.UTC().Format(time.RFC3339Nano))
	return b.send(ctx, msg, jetstream.WithScheduleTarget(t.Subject(key)))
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

// send refuses before the work stream would drop its oldest. Timers are refused
// first, so that they never take the room of the reports that end gangs.
func (b *Bus) send(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) error {
	for prefix, limit := range map[string]float64{timerPrefix: 0.9, workPrefix: 0.95} {
		if !strings.HasPrefix(msg.Subject, prefix) {
			continue
		}
		if fill, err := b.Fill(ctx, Work, 0); err != nil {
			return err
		} else if fill >= limit {
			return fmt.Errorf("publish to %s: %w", Work, ErrFull)
		}
		defer b.Wrote(Work, len(msg.Data))
	}
	return b.publish(ctx, msg, opts...)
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
