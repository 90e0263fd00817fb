package assemble

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/bus"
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
	r, err := a.Store.Live(ctx, in.Gang)
	if err != nil {
		return err
	}
	if r.Deadline.Equal(in.Input.Deadline) { // most gangs were complete long ago
		if err := a.caughtUp(ctx, in.Gang.Queue, r.Deadline); err != nil {
			return err
		}
	}
	_, err = a.Store.Apply(ctx, in.Gang, in.Input)
	return err
}

// caughtUp returns ErrBusy while any submission that the queue stored by the deadline is unhandled.
func (a assembler) caughtUp(ctx context.Context, queue string, deadline time.Time) error {
	// A submission is in the second stream before it leaves the first.
	if oldest, found, err := a.Bus.Oldest(ctx, bus.Submissions, events.SubmitSubject(queue)); err != nil {
		return err
	} else if found && !oldest.Stored.After(deadline) {
		return bus.ErrBusy
	}
	last, err := a.Bus.LastSeq(ctx, bus.Checked)
	if err != nil {
		return err
	}
	// Replicas and retries fill the second in any order, so each one there is read. A queue has a few hundred at most.
	for seq := uint64(0); seq < last; {
		m, found, err := a.Bus.Next(ctx, bus.Checked, work.Submissions.Subject(queue), seq)
		if err != nil || !found {
			return err
		}
		if s, err := work.Submissions.Decode(m); err != nil || !s.Stored.After(deadline) {
			return bus.ErrBusy
		}
		seq = m.Seq
	}
	return nil
}
