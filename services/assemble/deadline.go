package assemble

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/submissions"
)

// expire fails a gang whose members were not all submitted by its deadline.
//
// What counts is when a piece was stored, not when it is handled. So the deadline
// waits for every earlier submission to the queue, and a later piece waits for the
// deadline. Otherwise an outage or a backlog would fail gangs that were complete,
// and a piece could be accepted into a gang just as it failed.
func (a assembler) expire(ctx context.Context, m bus.Message) error {
	in, err := gangs.AssemblyDeadlines.Decode(m)
	if err != nil {
		return err
	}
	r, err := a.Gangs.Live(ctx, in.Gang)
	if err != nil {
		return err
	}
	if r.Deadline.Equal(in.Input.Deadline) { // most gangs were complete long ago
		if err := a.caughtUp(ctx, in.Gang.Queue, r.Deadline); err != nil {
			return err
		}
	}
	_, err = a.Gangs.Apply(ctx, in.Gang, in.Input)
	return err
}

// caughtUp returns ErrBusy while any submission that the queue stored by the deadline is unhandled.
func (a assembler) caughtUp(ctx context.Context, queue string, deadline time.Time) error {
	oldest, err := submissions.OldestUnhandled(ctx, a.Bus, queue)
	if err == nil && !oldest.IsZero() && !oldest.After(deadline) {
		return bus.ErrBusy
	}
	return err
}
