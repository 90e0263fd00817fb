package bind

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/bus"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/service"
	"github.com/muster-scheduler/muster/internal/store"
)

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env) {
	var loops []service.Loop
	for name, c := range env.Clusters {
		loops = append(loops, env.Own(name, binder{Env: env, name: name, cluster: c}.own))
	}
	env.Keep(ctx, loops...)
}

type binder struct {
	*service.Env
	name    string
	cluster cluster.Cluster
}

func (b binder) own(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var sweeps sync.WaitGroup
	defer sweeps.Wait()
	defer stop()
	return b.Bus.Consume(ctx, bus.Consumer{
		Name: b.Name + "-" + b.name, Stream: events.Stream, FromNow: true, Key: bus.KeyToken(-2), Handle: b.handle,
		Subjects: bus.GangEvents(events.Placed, events.Binding, events.Stopping, events.Preempting),
		Started: func(ctx context.Context) error {
			sweeps.Go(func() { b.Keep(ctx, service.Every(time.Minute, b.sweep), service.Every(time.Hour, b.cluster.Tidy)) })
			return nil
		},
	})
}

func (b binder) handle(ctx context.Context, m bus.Message) error {
	ref, data, err := service.EventGang(m)
	if err != nil || !slices.Contains(data.Clusters, b.name) {
		return err
	}
	return b.reconcile(ctx, ref)
}

func (b binder) sweep(ctx context.Context) error {
	var errs []error
	err := b.Store.ScanLive(ctx, store.AnyQueue, func(r gang.Record) error {
		// One that has just been requeued may have events that nobody else will publish.
		if r.EverOn(b.name) {
			errs = append(errs, b.reconcile(ctx, r.Ref()))
		}
		return nil
	})
	strays, strayErr := cluster.Strays(ctx, b.cluster, b.Store.Live)
	for _, stray := range strays {
		b.Log.Warn("stopping a member that its gang has given up", "attempt", stray.Attempt, "rank", stray.Rank)
		errs = append(errs, b.cluster.Stop(ctx, stray.Attempt, []int{stray.Rank}))
	}
	return errors.Join(append(errs, err, strayErr)...)
}

// reconcile does whatever the gang's record asks of this cluster.
func (b binder) reconcile(ctx context.Context, ref gang.Ref) error {
	r, err := b.Store.Settle(ctx, ref)
	if err == nil && r.State == events.StatePlaced && r.Awaits(b.name, r.Prepared) {
		r, err = b.advance(ctx, &r, func(a cluster.Attempt, members []cluster.Member) (gang.Input, error) {
			leader, err := b.cluster.Prepare(ctx, a, members)
			return gang.Prepared{Attempt: a.Number, Cluster: b.name, Leader: leader}, err
		})
	}
	if err == nil && r.State == events.StateBinding && r.Awaits(b.name, r.Bound) {
		r, err = b.advance(ctx, &r, func(a cluster.Attempt, members []cluster.Member) (gang.Input, error) {
			return gang.Bound{Attempt: a.Number, Cluster: b.name}, b.cluster.Start(ctx, a, members)
		})
	}
	if err != nil {
		return err
	}

	var stop []int
	for rank := range r.Members {
		if m := &r.Members[rank]; m.Cluster == b.name && !m.State.Ended() && (m.Preempted || r.State == events.StateStopping) {
			stop = append(stop, rank)
		}
	}
	if len(stop) == 0 {
		return nil
	}
	return b.cluster.Stop(ctx, cluster.AttemptOf(&r), stop)
}

// advance takes one step of a start on the cluster, and records how it went. An
// error other than a refusal is tried again, until the start times out.
func (b binder) advance(ctx context.Context, r *gang.Record, step func(cluster.Attempt, []cluster.Member) (gang.Input, error)) (gang.Record, error) {
	var input gang.Input
	members, err := cluster.Members(r, b.name)
	if err == nil {
		input, err = step(cluster.AttemptOf(r), members)
	}
	if refusal, ok := errors.AsType[cluster.Refusal](err); ok {
		input = gang.StartFailed{Attempt: r.Attempt, Rank: refusal.Rank, Message: refusal.Why}
	} else if err != nil {
		return gang.Record{}, err
	}
	return b.Store.Apply(ctx, r.Ref(), input)
}
