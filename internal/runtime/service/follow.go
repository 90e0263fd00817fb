package service

import (
	"context"
	"errors"
	"sync"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
)

// ClusterFollower says how the owner of a cluster follows the gangs that concern the cluster. Events tell it
// of changes at once. A sweep of the records, at the start and then every minute, makes up for any that it missed.
type ClusterFollower struct {
	// Cluster is the cluster's name.
	Cluster string

	// EventKinds are the kinds of gang event that OnEvent is given, whichever cluster the gang is on.
	EventKinds []events.Kind
	// EventKey is as [bus.Consumer.Key].
	EventKey func(bus.Message) string
	OnEvent  func(context.Context, GangEvent) error

	// Matches picks the records that a sweep gives to OnRecord.
	Matches func(*gang.Record) bool
	// OnRecord and OnUnreadable have no error to return. They should only put the gang on a [reconcile.Queue],
	// so that a gang which keeps failing is retried alone, and does not make the whole sweep run again.
	OnRecord     func(*gang.Record)
	OnUnreadable func(gang.Ref)
	// AfterSweep is optional.
	AfterSweep func(context.Context) error
}

// FollowCluster is the loop that consumes gangs' events and sweeps their records.
func (e *Env) FollowCluster(f ClusterFollower) Loop {
	// Every owner hears every cluster's events, so a replicated consumer for each would be a large part of NATS's
	// work. Only a cluster with workloads needs one: their owners must be told of ends, which no sweep shows.
	_, durable := e.Clusters[f.Cluster].(cluster.WorkloadHost)
	sweep := e.sweepLoop(f)
	return func(ctx context.Context) error {
		ctx, stop := context.WithCancel(ctx)
		var sweeping sync.WaitGroup
		defer sweeping.Wait()
		defer stop()
		return e.Bus.Consume(ctx, bus.Consumer{
			Name:      e.Name + "-" + f.Cluster,
			Stream:    events.Stream,
			Subjects:  bus.GangEvents(f.EventKinds...),
			FromNow:   durable,
			Ephemeral: !durable,
			Key:       f.EventKey,
			Handle:    f.handle,
			// Sweeping begins once the consumer exists, so that no change falls between the two.
			Started: func(ctx context.Context) error {
				sweeping.Go(func() { e.Keep(ctx, sweep) })
				return nil
			},
		})
	}
}

func (f ClusterFollower) handle(ctx context.Context, m bus.Message) error {
	event, err := ReadEvent(m)
	if err != nil {
		return err
	}
	return f.OnEvent(ctx, event)
}

// sweepLoop also sets the timer of each start that is still under way; see [gangs.Store.SetStartTimer].
func (e *Env) sweepLoop(f ClusterFollower) Loop {
	follower := e.Gangs.Follow(f.Matches)
	follower.Unreadable = f.OnUnreadable
	return Every(gangs.SweepEvery, func(ctx context.Context) error {
		err := follower.Sweep(ctx, func(r *gang.Record) error {
			f.OnRecord(r)
			return e.Gangs.SetStartTimer(ctx, r)
		})
		if f.AfterSweep == nil {
			return err
		}
		return errors.Join(err, f.AfterSweep(ctx))
	})
}
