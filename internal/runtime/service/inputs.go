package service

import (
	"context"
	"fmt"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// Apply gives the input that a message on the topic carries to its gang.
func Apply[T gang.Input](ctx context.Context, e *Env, topic bus.Topic[gang.Command[T]], m bus.Message) error {
	in, err := topic.Decode(m)
	if err == nil {
		_, err = e.Gangs.Apply(ctx, in.Gang, in.Input)
	}
	return err
}

// Requested is the gang that a client's cancel or preempt subject names.
func Requested(m bus.Message) (gang.Ref, error) {
	id, _, ok := ids.Parse(m.Token(3))
	if !ok || !events.ValidName(m.Token(2)) {
		return gang.Ref{}, bus.Permanent(fmt.Errorf("%q does not end in a queue and a gang's id", m.Subject))
	}
	return gang.Ref{Queue: m.Token(2), ID: id}, nil
}

// GangEvent is an event of a gang, and that gang.
type GangEvent struct {
	Ref      gang.Ref
	Kind     events.Kind
	Sequence int
	*events.Gang
}

// ReadEvent decodes a message from the events stream.
func ReadEvent(m bus.Message) (GangEvent, error) {
	e, err := events.Decode(m.Body)
	if err != nil {
		return GangEvent{}, bus.Permanent(err)
	}
	if _, _, ok := ids.Parse(e.Subject); !ok || e.Gang == nil || !events.ValidName(e.Gang.Queue) {
		return GangEvent{}, bus.Permanent(events.ErrUnknownType)
	}
	return GangEvent{gang.Ref{Queue: e.Gang.Queue, ID: e.Subject}, e.Kind, e.Sequence, e.Gang}, nil
}
