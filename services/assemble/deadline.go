package assemble

import (
	"context"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/bus"
	"github.com/muster-scheduler/muster/internal/work"
)

// expire fails a gang whose members were not all submitted by its deadline.
//
// What counts is when a piece was stored, not when it is handled. So the deadline
// waits for every earlier submission to the queue, and a later piece waits for the
// deadline. Otherwise an outage or a backlog would fail gangs that were complete,
// and a piece could be accepted into a gang just as it failed.
func (a assembler) expire(ctx context.Context, m bus.Message) error {
	in, err := work.AssemblyDeadlines.Decode(m)
	if err != nil {
		return err
	}
	// A submission is in the second stream before it leaves the first.
	if oldest, found, err := a.Bus.Oldest(ctx, bus.Submissions, events.SubmitSubject(in.Gang.Queue)); err != nil {
		return err
	} else if found && !oldest.Stored.After(in.Input.Deadline) {
		return bus.ErrBusy
	}
	if oldest, found, err := a.Bus.Oldest(ctx, bus.Checked, work.Submissions.Subject(in.Gang.Queue)); err != nil {
		return err
	} else if found {
		if s, err := work.Submissions.Decode(oldest); err != nil || !s.Stored.After(in.Input.Deadline) {
			return bus.ErrBusy
		}
	}
	_, err = a.Store.Apply(ctx, in.Gang, in.Input)
	return err
}
