package submissions

import (
	"context"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// visitUnhandled visits the times at which a queue's unhandled submissions were stored, until visit returns false.
// Of the submissions that validate has yet to check, it visits only the oldest. The queue "*" stands for every queue.
func visitUnhandled(ctx context.Context, b *bus.Bus, queue string, visit func(stored time.Time) (more bool)) error {
	// A submission enters the checked stream before it leaves this one, so reading in this order misses none.
	unchecked, found, err := b.Oldest(ctx, bus.Submissions, events.SubmitSubject(queue))
	if err != nil {
		return err
	}
	more := true
	if found {
		more = visit(unchecked.Stored)
	}
	// Replicas and retries fill the checked stream in any order, so every message must be read.
	// A queue has a few hundred there at most.
	for _, key := range []string{queue, overflowKey(queue)} {
		if !more {
			return nil
		}
		err := b.Each(ctx, bus.Checked, Topic.Subject(key), func(m bus.Message) error {
			more = visit(submittedAt(m))
			if !more {
				return bus.ErrStop
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// submittedAt returns when the client's message was stored. An unreadable submission
// may be of any age, so it counts as older than all others.
func submittedAt(m bus.Message) time.Time {
	submission, err := Topic.Decode(m)
	if err != nil {
		return time.Unix(0, 0)
	}
	return submission.Stored
}

// HasUnhandledBefore reports whether the queue has a submission that was stored
// before the given time, and that validate or assemble has yet to finish with.
func HasUnhandledBefore(ctx context.Context, b *bus.Bus, queue string, limit time.Time) (bool, error) {
	found := false
	err := visitUnhandled(ctx, b, queue, func(stored time.Time) bool {
		found = stored.Before(limit)
		return !found
	})
	return found, err
}

// oldestUnhandled returns when the queue's oldest unhandled submission was stored, or the zero time if there is none.
func oldestUnhandled(ctx context.Context, b *bus.Bus, queue string) (time.Time, error) {
	var oldest time.Time
	err := visitUnhandled(ctx, b, queue, func(stored time.Time) bool {
		if oldest.IsZero() || stored.Before(oldest) {
			oldest = stored
		}
		return true
	})
	return oldest, err
}

// Backlog tells which submissions may still be delivered again. It reads each queue's backlog
// only once, so use it only for data that was written before the Backlog was created.
type Backlog struct {
	bus *bus.Bus
	// oldest has the result of oldestUnhandled for each queue that has been asked about.
	oldest map[string]time.Time
}

// NewBacklog returns a backlog that has read nothing yet.
func NewBacklog(b *bus.Bus) Backlog {
	return Backlog{bus: b, oldest: map[string]time.Time{}}
}

// MayInclude reports whether a submission may be delivered again. The id is that of the
// submission, or of a gang that the submission began. The queue "*" stands for every queue.
func (b Backlog) MayInclude(ctx context.Context, queue, id string) (bool, error) {
	oldest, known := b.oldest[queue]
	if !known {
		var err error
		oldest, err = oldestUnhandled(ctx, b.bus, queue)
		if err != nil {
			return true, err
		}
		b.oldest[queue] = oldest
	}
	if oldest.IsZero() {
		return false, nil
	}
	parsed, _ := ulid.Parse(id) // Both kinds of id begin with the time at which the submission was stored.
	return parsed.Time() >= ulid.Timestamp(oldest), nil
}
