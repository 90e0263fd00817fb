package events

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
)

// ContentType is the Content-Type header of a structured CloudEvent.
const ContentType = event.ApplicationCloudEventsJSON

// The CloudEvents extensions of an event.
const (
	sequenceExtension    = "sequence"
	traceparentExtension = "traceparent"
)

// ErrUnknownType is returned for a CloudEvent that is not about a submission, a
// gang, a node or advice. Subscribers should ignore such an event.
var ErrUnknownType = errors.New("not a verdict, a gang event, a node event or advice")

// Event is a verdict, a gang event, a node event or advice. In JSON it is a structured CloudEvent.
type Event struct {
	ID   string
	Kind Kind
	Time time.Time
	// Subject is the id of the gang, the submission, the node or the advice's owner.
	Subject string
	// Sequence numbers a gang's events from 1. It is 0 in any other event.
	Sequence int
	// Traceparent is the W3C trace context of the submission, if the submission had one.
	// A gang's events carry the trace context of the gang's first submission.
	Traceparent string
	// Exactly one of the following fields is set.
	Gang    *Gang
	Verdict *Verdict
	Node    *Node
	Advice  *Advice
}

// Queue returns the queue that the event belongs to.
func (e Event) Queue() string {
	switch {
	case e.Verdict != nil:
		return e.Verdict.Queue
	case e.Gang != nil:
		return e.Gang.Queue
	case e.Node != nil:
		return NodesQueue
	case e.Advice != nil:
		return e.Advice.Queue
	}
	return ""
}

// MarshalJSON writes the event as a structured CloudEvent.
func (e Event) MarshalJSON() ([]byte, error) {
	ce := event.New()
	ce.SetID(e.ID)
	ce.SetType(e.Kind.Type())
	ce.SetSubject(e.Subject)
	ce.SetTime(e.Time)
	if e.Traceparent != "" {
		ce.SetExtension(traceparentExtension, e.Traceparent)
	}
	var data any = e.Verdict
	switch {
	case e.Gang != nil:
		data = e.Gang
		// CloudEvents compares sequences as text, and only within one source. So each
		// gang is its own source, and the number is padded with zeros.
		ce.SetSource("/muster/gangs/" + e.Subject)
		ce.SetExtension(sequenceExtension, fmt.Sprintf("%010d", e.Sequence))
	case e.Node != nil:
		data = e.Node
		ce.SetSource("/muster/nodes/" + e.Subject)
	case e.Advice != nil:
		data = e.Advice
		ce.SetSource("/muster/advice/" + e.Subject)
	default:
		ce.SetSource("/muster/submissions/" + e.Subject)
	}
	if err := ce.SetData(event.ApplicationJSON, data); err != nil {
		return nil, err
	}
	return ce.MarshalJSON()
}

// UnmarshalJSON reads a structured CloudEvent.
func (e *Event) UnmarshalJSON(body []byte) error {
	var ce event.Event
	if err := ce.UnmarshalJSON(body); err != nil {
		return err
	}
	if err := ce.Validate(); err != nil {
		return err
	}
	*e = Event{ID: ce.ID(), Time: ce.Time(), Subject: ce.Subject()}
	// Subscribers choose the data field by the kind, so a known kind must come with its own prefix.
	lastToken := ce.Type()[strings.LastIndex(ce.Type(), ".")+1:]
	if kind := Kind(lastToken); kind.Known() && kind.Type() != ce.Type() {
		return fmt.Errorf("%w: %q", ErrUnknownType, ce.Type())
	}
	e.Traceparent, _ = ce.Extensions()[traceparentExtension].(string)
	return e.readKindAndData(ce)
}

func (e *Event) readKindAndData(ce event.Event) error {
	if kind, ok := strings.CutPrefix(ce.Type(), verdictPrefix); ok {
		e.Kind = Kind(kind)
		e.Verdict = new(Verdict)
		return json.Unmarshal(ce.Data(), e.Verdict)
	}
	if kind, ok := strings.CutPrefix(ce.Type(), nodePrefix); ok {
		e.Kind = Kind(kind)
		e.Node = new(Node)
		return json.Unmarshal(ce.Data(), e.Node)
	}
	if kind, ok := strings.CutPrefix(ce.Type(), advicePrefix); ok {
		e.Kind = Kind(kind)
		e.Advice = new(Advice)
		return json.Unmarshal(ce.Data(), e.Advice)
	}
	if kind, ok := strings.CutPrefix(ce.Type(), gangPrefix); ok {
		if err := e.readSequence(ce); err != nil {
			return err
		}
		e.Kind = Kind(kind)
		e.Gang = new(Gang)
		return json.Unmarshal(ce.Data(), e.Gang)
	}
	return fmt.Errorf("%w: %q", ErrUnknownType, ce.Type())
}

func (e *Event) readSequence(ce event.Event) error {
	text, err := types.Format(ce.Extensions()[sequenceExtension])
	if err == nil {
		e.Sequence, err = strconv.Atoi(text)
	}
	if err != nil || e.Sequence < 1 {
		return fmt.Errorf("event %s has the sequence %q, not a number from 1", e.ID, text)
	}
	return nil
}

// Decode reads the body of a message from muster.events.>.
func Decode(body []byte) (Event, error) {
	var e Event
	err := e.UnmarshalJSON(body)
	return e, err
}
