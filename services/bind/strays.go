package bind

import (
	"context"
	"sync/atomic"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/reconcile"
)

// strayHandler stops the strays that their gangs have given up, and leaves the other strays running.
// It checks each attempt by itself, so that an attempt which keeps failing is retried alone.
type strayHandler struct {
	*binder
	attempts reconcile.Queue[cluster.Attempt]
	// alive is the cluster's list of live members, as of the last sweep.
	alive atomic.Pointer[map[cluster.Attempt][]cluster.Handle]
}

// enqueueAll has every attempt with a live member checked for strays.
func (s *strayHandler) enqueueAll(ctx context.Context) error {
	alive, err := s.cluster.Alive(ctx)
	if err != nil {
		return err
	}
	s.alive.Store(&alive)
	for attempt := range alive {
		s.attempts.Add(attempt)
	}
	return nil
}

func (s *strayHandler) reconcile(ctx context.Context, a cluster.Attempt) error {
	alive := (*s.alive.Load())[a] // before the record, which must be no older than this list
	r, err := s.Gangs.Find(ctx, a.Ref)
	if err != nil {
		return err
	}
	strays, err := cluster.Strays(ctx, s.cluster, &r, a, alive)
	if err != nil {
		return err
	}
	var givenUp, unrecorded []cluster.Handle
	for _, stray := range strays {
		if stray.Stopping {
			givenUp = append(givenUp, stray)
		} else {
			unrecorded = append(unrecorded, stray)
		}
	}
	if len(givenUp) > 0 {
		s.Log.Warn("stopping members that their gang has given up", "attempt", a, "members", len(givenUp))
		_, err = s.stop(ctx, a, givenUp)
	}
	if len(unrecorded) > 0 {
		s.leaveRunning(ctx, a, unrecorded)
	}
	return err
}

func (s *strayHandler) leaveRunning(ctx context.Context, a cluster.Attempt, members []cluster.Handle) {
	s.Log.Warn("leaving members running whose start the store has no record of", "attempt", a, "members", len(members))
	s.queue.Add(a.Ref) // their gang may be able to recover them
	recoverer, ok := s.cluster.(cluster.Recoverer)
	if !ok {
		return
	}
	if err := recoverer.ReportStrays(ctx, a, members); err != nil {
		s.Log.Warn("their owner could not be told", "attempt", a, "error", err)
	}
}
