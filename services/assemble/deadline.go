package assemble

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/submissions"
)

// handleDeadline fails a gang whose members were not all submitted by its assembly deadline.
//
// What counts is when a piece was stored, not when it is handled. So the deadline waits for every
// earlier submission to the queue, and a later piece waits for the deadline. Otherwise an outage or a
// backlog would fail gangs that were complete, and a piece could be accepted into a gang just as it failed.
//
// That cannot deadlock, because waiting pieces never block an earlier submission: [bus.Bus.Overtake]
// gets it past them in the consumer, and [submissions.CheckedTopic.Send] gets it past them in the stream.
func (a assembler) handleDeadline(ctx context.Context, m bus.Message) error {
	command, err := gangs.AssemblyDeadlines.Decode(m)
	if err != nil {
		return err
	}
	record, err := a.Gangs.Live(ctx, command.Gang)
	if err != nil {
		return err
	}
	// Most gangs are complete long before their deadline, and then there is nothing to wait for.
	if record.Deadline.Equal(command.Input.Deadline) {
		firstLateInstant := record.Deadline.Add(time.Nanosecond)
		mustWait, err := submissions.HasUnhandledBefore(ctx, a.Bus, command.Gang.Queue, firstLateInstant)
		if err != nil {
			return err
		}
		if mustWait {
			return bus.ErrBusy
		}
	}
	_, err = a.Gangs.Apply(ctx, command.Gang, command.Input)
	return err
}
