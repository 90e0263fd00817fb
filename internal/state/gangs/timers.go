package gangs

import (
	"context"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// These are the topics on which timers fire. Both are keyed by gang.
const (
	// AssemblyDeadlines is for gangs that wait for members.
	AssemblyDeadlines bus.Topic[gang.Command[gang.Expire]] = "work.assemble.deadline"
	// Deadlines is for the end of a start timeout, a time limit or a backoff.
	Deadlines bus.Topic[gang.Command[gang.Expire]] = "work.failure.deadline"
)

// SweepEvery is how often a cluster's owners compare the cluster with the records.
const SweepEvery = time.Minute

// sweepGrace is the least time from a sweep to the start deadline whose timer that sweep sets. An overdue
// gang may have started in time without being observed, and the sweep needs this long to report that.
const sweepGrace = 10 * time.Second

func expiry(ref gang.Ref, deadline time.Time) gang.Command[gang.Expire] {
	return gang.Command[gang.Expire]{Gang: ref, Input: gang.Expire{Deadline: deadline}}
}

// setTimer sets the timer for an event's deadline, if the event has one. It leaves a distant
// start deadline to [Store.SetStartTimer], because nearly every start is over long before.
func (s *Store) setTimer(ctx context.Context, ref gang.Ref, event gang.Event) error {
	deadline := event.Data.Deadline
	isDistantStart := event.Kind == events.Placed && deadline.Sub(event.Time) > 2*SweepEvery
	if deadline.IsZero() || isDistantStart {
		return nil
	}
	topic := Deadlines
	if event.Kind == events.Waiting {
		topic = AssemblyDeadlines
	}
	return topic.SendAt(ctx, s.bus, deadline, ref.ID, expiry(ref, deadline))
}

// SetStartTimer sets the timer for a gang's start deadline, if the gang is still starting. Sweeps call it.
// A full store is not an error, because the next sweep tries again.
func (s *Store) SetStartTimer(ctx context.Context, record *gang.Record) error {
	starting := record.State == events.StatePlaced || record.State == events.StateBinding
	if !starting || record.Deadline.IsZero() {
		return nil
	}
	at := record.Deadline
	if earliest := time.Now().Add(sweepGrace); at.Before(earliest) {
		at = earliest
	}
	err := Deadlines.SendAt(ctx, s.bus, at, record.ID, expiry(record.Ref(), record.Deadline))
	if bus.Refused(err) {
		return nil
	}
	return err
}

// trimTimers cancels the timers that can have no effect, such as the time limit of a gang that ended early.
func (s *Store) trimTimers(ctx context.Context, _ bus.Usage, _ int64) error {
	// A record is written before its timers, so listing the timers first cannot miss a timer's record.
	timers, err := s.bus.Timers(ctx)
	if err != nil {
		return err
	}
	live, err := s.LiveGangs(ctx)
	if err != nil {
		return err
	}
	liveByID := map[string]gang.Ref{}
	for ref := range live {
		liveByID[ref.ID] = ref
	}
	timersByID := map[string][]bus.Timer{}
	for _, timer := range timers {
		timersByID[timer.Key] = append(timersByID[timer.Key], timer)
	}

	for id, useless := range timersByID {
		if ref, isLive := liveByID[id]; isLive {
			useless, err = s.outdatedTimers(ctx, ref, useless)
			if err != nil {
				return err
			}
		}
		for _, timer := range useless {
			if err := s.bus.CancelTimer(ctx, timer); err != nil {
				return err
			}
		}
	}
	return nil
}

// outdatedTimers returns those of a live gang's timers that belong to its earlier attempts and states.
func (s *Store) outdatedTimers(ctx context.Context, ref gang.Ref, timers []bus.Timer) ([]bus.Timer, error) {
	const fewestWorthARead = 3
	if len(timers) < fewestWorthARead {
		return nil, nil
	}
	record, err := s.Live(ctx, ref)
	if err != nil {
		return nil, err
	}
	// A gang that is overdue, or that waits to be moved to the finished bucket, needs a timer that is not at its deadline.
	overdue := !record.Deadline.IsZero() && time.Until(record.Deadline) < sweepGrace
	if overdue || record.State.Final() {
		return nil, nil
	}
	return slices.DeleteFunc(timers, func(timer bus.Timer) bool { return timer.At.Equal(record.Deadline) }), nil
}
