package store

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/bus"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/work"
)

// setTimer leaves a start's distant deadline to [Store.TimeStart], since nearly every start is over long before.
func (s *Store) setTimer(ctx context.Context, ref gang.Ref, event gang.Event) error {
	switch deadline := event.Data.Deadline; {
	case deadline.IsZero(), event.Kind == events.Placed && deadline.Sub(event.Time) > 2*SweepEvery:
		return nil
	case event.Kind == events.Waiting:
		return s.expireAt(ctx, work.AssemblyDeadlines, ref, deadline)
	default:
		return s.expireAt(ctx, work.Deadlines, ref, deadline)
	}
}

// TimeStart sets the timer of a start that is still under way. A full store is no error, since the next call tries again.
func (s *Store) TimeStart(ctx context.Context, r *gang.Record) error {
	if r.State != events.StatePlaced && r.State != events.StateBinding || r.Deadline.IsZero() {
		return nil
	}
	// One that is overdue may have started in time, unseen. The sweep's look comes first.
	at := r.Deadline
	if soonest := time.Now().Add(lookFirst); at.Before(soonest) {
		at = soonest
	}
	err := work.Deadlines.SendAt(ctx, s.bus, at, r.ID, work.Input[gang.Expire]{Gang: r.Ref(), Input: gang.Expire{Deadline: r.Deadline}})
	if bus.Refused(err) {
		return nil
	}
	return err
}

const lookFirst = 10 * time.Second

func (s *Store) expireAt(ctx context.Context, topic bus.Topic[work.Input[gang.Expire]], ref gang.Ref, deadline time.Time) error {
	return topic.SendAt(ctx, s.bus, deadline, ref.ID, work.Input[gang.Expire]{Gang: ref, Input: gang.Expire{Deadline: deadline}})
}
