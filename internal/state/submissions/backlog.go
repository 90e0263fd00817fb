package submissions

import (
	"context"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// OldestUnhandled returns when the queue's oldest submission that is still to be handled
// to its end was stored, or the zero time if there is none.
func OldestUnhandled(ctx context.Context, b *bus.Bus, queue string) (time.Time, error) {
	// A submission is in the second stream before it leaves the first.
	unchecked, _, err := b.Oldest(ctx, bus.Submissions, events.SubmitSubject(queue))
	if err != nil {
		return time.Time{}, err
	}
	oldest := unchecked.Stored
	last, err := b.LastSeq(ctx, bus.Checked)
	if err != nil {
		return oldest, err
	}
	// Replicas and retries fill the second stream in any order, so each message there is read.
	// A queue has a few hundred at most.
	for seq := uint64(0); seq < last; {
		m, found, err := b.Next(ctx, bus.Checked, Topic.Subject(queue), seq)
		if err != nil || !found {
			return oldest, err
		}
		seq = m.Seq
		submission, err := Topic.Decode(m)
		if err != nil {
			submission.Stored = time.Unix(0, 0) // it may be of any time
		}
		if oldest.IsZero() || submission.Stored.Before(oldest) {
			oldest = submission.Stored
		}
	}
	return oldest, nil
}

// Backlog says which submissions may still be delivered again. It reads each queue's
// backlog once, so it is good only for what was written before it was made.
type Backlog struct {
	bus *bus.Bus
	// oldest has the result of [OldestUnhandled] for each queue.
	oldest map[string]time.Time
}

// NewBacklog returns a backlog that has read nothing yet.
func NewBacklog(b *bus.Bus) Backlog {
	return Backlog{bus: b, oldest: map[string]time.Time{}}
}

// MayInclude reports whether the submission with that id, or the one that began the gang with that id, may be delivered again.
func (b Backlog) MayInclude(ctx context.Context, queue, id string) (bool, error) {
	oldest, known := b.oldest[queue]
	if !known {
		var err error
		oldest, err = OldestUnhandled(ctx, b.bus, queue)
		if err != nil {
			return true, err
		}
		b.oldest[queue] = oldest
	}
	parsed, _ := ulid.Parse(id) // both kinds of id begin with the time at which the submission was stored
	return !oldest.IsZero() && parsed.Time() >= ulid.Timestamp(oldest), nil
}
