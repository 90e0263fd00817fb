package service

import (
	"fmt"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// RequestedGang returns the gang that the subject of a client's cancel or preempt request names.
func RequestedGang(m bus.Message) (gang.Ref, error) {
	queue := m.Token(2)
	id, _, isID := ids.Parse(m.Token(3))
	if !isID || !events.ValidName(queue) {
		return gang.Ref{}, bus.Permanent(fmt.Errorf("%q does not end in a queue and a gang's id", m.Subject))
	}
	return gang.Ref{Queue: queue, ID: id}, nil
}

// GangEvent is an event about a gang.
type GangEvent struct {
	Ref      gang.Ref
	Kind     events.Kind
	Sequence int
	// Redelivered says that the event has been delivered before, and so may come after later events.
	Redelivered bool
	*events.Gang
}

// ReadEvent decodes a message from the events stream.
func ReadEvent(m bus.Message) (GangEvent, error) {
	e, err := events.Decode(m.Body)
	if err != nil {
		return GangEvent{}, bus.Permanent(err)
	}
	_, _, isID := ids.Parse(e.Subject)
	if !isID || e.Gang == nil || !events.ValidName(e.Gang.Queue) {
		return GangEvent{}, bus.Permanent(events.ErrUnknownType)
	}
	return GangEvent{
		Ref:         gang.Ref{Queue: e.Gang.Queue, ID: e.Subject},
		Kind:        e.Kind,
		Sequence:    e.Sequence,
		Redelivered: m.Redelivered,
		Gang:        e.Gang,
	}, nil
}
