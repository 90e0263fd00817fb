package gangs

import (
	"context"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// The topics on which timers fire. Both are keyed by gang.
const (
	// AssemblyDeadlines are for gangs that wait for members.
	AssemblyDeadlines bus.Topic[gang.Command[gang.Expire]] = "work.assemble.deadline"
	// Deadlines are for a start, a time limit or a backoff.
	Deadlines bus.Topic[gang.Command[gang.Expire]] = "work.failure.deadline"
)

// SweepEvery is how often a cluster's owners compare it with the records.
const SweepEvery = time.Minute

// setTimer leaves a start's distant deadline to [Store.TimeStart], since nearly every start is over long before.
func (s *Store) setTimer(ctx context.Context, ref gang.Ref, event gang.Event) error {
	switch deadline := event.Data.Deadline; {
	case deadline.IsZero(), event.Kind == events.Placed && deadline.Sub(event.Time) > 2*SweepEvery:
		return nil
	case event.Kind == events.Waiting:
		return s.expireAt(ctx, AssemblyDeadlines, ref, deadline)
	default:
		return s.expireAt(ctx, Deadlines, ref, deadline)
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
	err := Deadlines.SendAt(ctx, s.bus, at, r.ID, gang.Command[gang.Expire]{Gang: r.Ref(), Input: gang.Expire{Deadline: r.Deadline}})
	if bus.Refused(err) {
		return nil
	}
	return err
}

const lookFirst = 10 * time.Second

func (s *Store) expireAt(ctx context.Context, topic bus.Topic[gang.Command[gang.Expire]], ref gang.Ref, deadline time.Time) error {
	return topic.SendAt(ctx, s.bus, deadline, ref.ID, gang.Command[gang.Expire]{Gang: ref, Input: gang.Expire{Deadline: deadline}})
}

// trimTimers cancels those that can no longer do anything, such as the time limit of a gang that ended early.
func (s *Store) trimTimers(ctx context.Context, _ bus.Usage, _ int64) error {
	// A record is written before its timers, so it is read after them.
	timers, err := s.bus.Timers(ctx)
	if err != nil {
		return err
	}
	live, err := s.LiveGangs(ctx)
	if err != nil {
		return err
	}
	refs := map[string]gang.Ref{}
	for ref := range live {
		refs[ref.ID] = ref
	}
	byGang := map[string][]bus.Timer{}
	for _, timer := range timers {
		byGang[timer.Key] = append(byGang[timer.Key], timer)
	}
	for id, timers := range byGang {
		if ref, isLive := refs[id]; isLive {
			timers, err = s.outdatedTimers(ctx, ref, timers)
			if err != nil {
				return err
			}
		}
		for _, timer := range timers {
			if err := s.bus.CancelTimer(ctx, timer); err != nil {
				return err
			}
		}
	}
	return nil
}

// outdatedTimers picks those of a live gang's earlier attempts and states.
func (s *Store) outdatedTimers(ctx context.Context, ref gang.Ref, timers []bus.Timer) ([]bus.Timer, error) {
	if len(timers) <= 2 { // not worth reading the record
		return nil, nil
	}
	r, err := s.Live(ctx, ref)
	// A gang that is overdue, or waits to be put away, has a timer at some other time than its deadline.
	overdue := !r.Deadline.IsZero() && time.Until(r.Deadline) < lookFirst
	if err != nil || overdue || r.State.Final() {
		return nil, err
	}
	return slices.DeleteFunc(timers, func(timer bus.Timer) bool { return timer.At.Equal(r.Deadline) }), nil
}
