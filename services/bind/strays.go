package bind

import (
	"context"
	"errors"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// sweepStrays stops the members that their gangs have given up, and leaves the other strays running.
func (b *binder) sweepStrays(ctx context.Context) error {
	strays, err := cluster.Strays(ctx, b.cluster, b.Gangs.Known)
	errs := []error{err}
	for attempt, members := range strays {
		var givenUp, unknown []cluster.Handle
		for _, m := range members {
			if m.Stopping {
				givenUp = append(givenUp, m)
			} else {
				unknown = append(unknown, m)
			}
		}
		if len(givenUp) > 0 {
			b.Log.Warn("stopping members that their gang has given up", "attempt", attempt, "members", len(givenUp))
			_, err := b.stopMembers(ctx, attempt, givenUp)
			errs = append(errs, err)
		}
		if len(unknown) > 0 {
			b.leaveRunning(ctx, attempt, unknown)
		}
	}
	return errors.Join(errs...)
}

func (b *binder) leaveRunning(ctx context.Context, a cluster.Attempt, members []cluster.Handle) {
	b.Log.Warn("leaving members running whose start the store has no record of", "attempt", a, "members", len(members))
	b.swept.Add(a.Ref) // its gang may be able to take them in
	if shared, ok := b.cluster.(cluster.Kubernetes); ok {
		if err := shared.ReportStrays(ctx, a, members); err != nil {
			b.Log.Warn("their owner could not be told", "attempt", a, "error", err)
		}
	}
}

// takeIn comes before anything else is done for a gang, since its record may be from an
// older copy of the store. A submitted gang takes up the attempt that its cluster runs.
// An adopted one has had its strays in a roster, and they must be marked as its own.
func (b *binder) takeIn(ctx context.Context, r gang.Record) (gang.Record, error) {
	shared, ok := b.cluster.(cluster.Kubernetes)
	if !ok {
		return r, nil
	}
	if resume, found := shared.FindUnrecordedAttempt(&r); found {
		return b.Gangs.Apply(ctx, r.Ref(), resume)
	}
	return r, shared.MarkRecoveredPods(ctx, &r)
}
