package bus

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/oklog/ulid/v2"
)

// formatExtension is the CloudEvent attribute that holds the format number of a piece of work.
const formatExtension = "format"

// Topic is one kind of work that services send to one another, with data of type T.
// Its subjects are "muster.<topic>.<key>". Every topic must be in the table in formats.go.
type Topic[T any] string

// Subject returns the subject for the topic's work about a key, such as a queue or a gang.
func (t Topic[T]) Subject(key string) string { return "muster." + string(t) + "." + key }

// Carries reports whether the message is on this topic.
func (t Topic[T]) Carries(m Message) bool { return strings.HasPrefix(m.Subject, t.Subject("")) }

// Send stores work for the service that consumes the topic.
// It returns [nats.ErrMaxPayload] if the data is too large for a message or for its stream.
func (t Topic[T]) Send(ctx context.Context, b *Bus, key string, data T) error {
	body, err := t.encode(b.Formats, data)
	if err != nil {
		return err
	}
	return b.send(ctx, newCloudEventMsg(t.Subject(key), body))
}

// Decode returns the data of a message on this topic. Its error is [ErrNewerFormat], or else is [Permanent].
func (t Topic[T]) Decode(m Message) (T, error) {
	var data T
	var envelope event.Event
	if err := envelope.UnmarshalJSON(m.Body); err != nil {
		return data, Permanent(err)
	}
	format, _ := types.ToInteger(envelope.Extensions()[formatExtension])
	if err := releaseFormats.CheckReadable(Kind(t), int(format)); err != nil {
		return data, err
	}
	err := json.Unmarshal(envelope.Data(), &data)
	return data, Permanent(err)
}

func (t Topic[T]) encode(formats Formats, data T) ([]byte, error) {
	format, err := formats.ForWriting(Kind(t))
	if err != nil {
		return nil, err
	}
	envelope := event.New()
	envelope.SetID(ulid.Make().String())
	envelope.SetSource("/muster")
	envelope.SetType("dev.muster." + string(t))
	envelope.SetExtension(formatExtension, format)
	if err := envelope.SetData(event.ApplicationJSON, data); err != nil {
		return nil, err
	}
	return envelope.MarshalJSON()
}
