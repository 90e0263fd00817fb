package service

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
)

// An owner gives a cluster up after this many probes in a row have failed.
const (
	probeEvery = 2 * time.Second
	maxMisses  = 3
)

// ErrUnreachable ends a term of owning a cluster that has stopped answering.
var ErrUnreachable = errors.New("cannot reach the cluster")

// OwnCluster is [Env.Own] for a cluster. It holds the lease only while the cluster
// answers. So a replica that can reach it takes over, and if none can, it is silent.
func (e *Env) OwnCluster(name string, own Loop) Loop {
	shared, ok := e.Clusters[name].(cluster.Kubernetes)
	if !ok {
		return e.Own(name, own)
	}
	e.Telemetry.Lease(e.Name, name) // it shows as unowned from the start
	reach := func(ctx context.Context) error {
		if err := shared.Ping(ctx); err != nil {
			return fmt.Errorf("%w %s: %w", ErrUnreachable, name, err)
		}
		return nil
	}
	return func(ctx context.Context) error {
		if err := reach(ctx); err != nil {
			pause(ctx, probeEvery/2)
			return err
		}
		return e.Own(name, func(ctx context.Context) error {
			ctx, resign := context.WithCancelCause(ctx)
			go func() {
				for misses := 0; pause(ctx, probeEvery); {
					if err := reach(ctx); err == nil {
						misses = 0
					} else if misses++; misses == maxMisses {
						resign(err)
					}
				}
			}()
			resign(own(ctx))
			return context.Cause(ctx)
		})(ctx)
	}
}

// FollowCluster is the loop in which a cluster's owner consumes gangs' events. It heals what it
// has missed by a sweep of the live records, each time that its consumer is made and then every minute.
//
// Every owner hears every cluster's events, so a replicated consumer each is a large part of
// NATS's work. Only a shared cluster has one: its workloads must hear of ends, which no sweep shows.
func (e *Env) FollowCluster(name string, c bus.Consumer, sweep Loop) Loop {
	_, shared := e.Clusters[name].(cluster.Kubernetes)
	c.Name, c.Stream, c.FromNow, c.Ephemeral = e.Name+"-"+name, events.Stream, shared, !shared
	return func(ctx context.Context) error {
		ctx, stop := context.WithCancel(ctx)
		var sweeping sync.WaitGroup
		defer sweeping.Wait()
		defer stop()
		c.Started = func(ctx context.Context) error {
			sweeping.Go(func() { e.Keep(ctx, Every(gangs.SweepEvery, sweep)) })
			return nil
		}
		return e.Bus.Consume(ctx, c)
	}
}

// SweepGangs is the loop that visits each live gang that matches, and times its start.
func (e *Env) SweepGangs(matches func(*gang.Record) bool, visit func(context.Context, *gang.Record) error) Loop {
	follower := e.Gangs.Follow(matches)
	return func(ctx context.Context) error {
		return follower.Sweep(ctx, func(r *gang.Record) error { return errors.Join(visit(ctx, r), e.Gangs.TimeStart(ctx, r)) })
	}
}
