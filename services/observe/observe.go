package observe

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/bus"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/config"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/query"
	"github.com/muster-scheduler/muster/internal/service"
	"github.com/muster-scheduler/muster/internal/store"
	"github.com/muster-scheduler/muster/internal/work"
)

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env) {
	var loops []service.Loop
	for _, settings := range env.Config.Clusters {
		loops = append(loops, env.Own(settings.Name, func(ctx context.Context) error {
			o := &observer{
				Env: env, settings: settings, cluster: env.Clusters[settings.Name],
				hinted: map[gang.Ref]bool{}, wake: make(chan struct{}, 1),
			}
			o.own(ctx)
			return nil
		}))
	}
	env.Keep(ctx, loops...)
}

type observer struct {
	*service.Env
	settings config.Cluster
	cluster  cluster.Cluster

	mu     sync.Mutex
	hinted map[gang.Ref]bool
	wake   chan struct{}
}

func (o *observer) own(ctx context.Context) {
	name := o.settings.Name
	o.Keep(ctx,
		o.reportNodes,
		func(ctx context.Context) error {
			return o.cluster.Watch(ctx, func(a cluster.Attempt) { o.hint(a.Ref) })
		},
		service.Every(time.Minute, o.sweep),
		o.followHints,
		service.Answer(o.Env, query.ClusterLogs, name, o.logs),
		o.Consume(bus.Consumer{
			Name: o.Name + "-" + name, Stream: events.Stream, FromNow: true, Handle: o.handle,
			Subjects: bus.GangEvents(events.Bound, events.Stopping, events.Preempting),
		}),
	)
}

// handle may acknowledge before the look, since a successor begins with a sweep.
func (o *observer) handle(_ context.Context, m bus.Message) error {
	ref, data, err := service.EventGang(m)
	if err == nil && slices.Contains(data.Clusters, o.settings.Name) {
		o.hint(ref)
	}
	return err
}

func (o *observer) sweep(ctx context.Context) error {
	return o.Store.ScanLive(ctx, store.AnyQueue, func(r gang.Record) error {
		if slices.Contains(r.Clusters, o.settings.Name) {
			o.hint(r.Ref())
		}
		return nil
	})
}

// hint asks for a look at a gang. Hints that come during a look become one.
func (o *observer) hint(ref gang.Ref) {
	o.mu.Lock()
	o.hinted[ref] = true
	o.mu.Unlock()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *observer) followHints(ctx context.Context) (err error) {
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-o.wake:
		}
		o.mu.Lock()
		refs := o.hinted
		o.hinted = map[gang.Ref]bool{}
		o.mu.Unlock()
		for ref := range refs {
			if failed := o.look(ctx, ref); failed != nil {
				o.hint(ref)
				err = failed
			}
		}
	}
	return err
}

// look reports how the cluster differs from a gang's record. It reads the record
// first, so whatever that says was started, the cluster must know of.
func (o *observer) look(ctx context.Context, ref gang.Ref) error {
	r, err := o.Store.Live(ctx, ref)
	// Until the bound event, which is a hint too, the start is bind's to report.
	starting := r.State == events.StatePlaced || r.State == events.StateBinding && len(r.Bound) < len(r.Clusters)
	if err != nil || !r.HoldsRoom() || starting {
		return err
	}
	observed, err := o.cluster.Observe(ctx, cluster.AttemptOf(&r))
	if err != nil {
		return err
	}
	var changes []gang.Change
	for rank := range r.Members {
		m := &r.Members[rank]
		if m.Cluster != o.settings.Name {
			continue
		}
		seen, known := observed[rank]
		if !known && !m.Preempted && slices.Contains(r.Bound, m.Cluster) {
			seen.Status = gang.Status{
				State: events.MemberFailed, Reason: events.ReasonMemberLost, EndedAt: time.Now().UTC(),
				Message: "it is unexpectedly missing in cluster " + m.Cluster,
			}
		}
		if m.News(seen.Status) {
			changes = append(changes, gang.Change{Rank: rank, Status: seen.Status})
		}
	}
	// Earlier ends go first, so that a later batch never holds the first failure.
	slices.SortStableFunc(changes, func(a, b gang.Change) int { return a.EndedAt.Compare(b.EndedAt) })
	return o.report(ctx, ref, r.Attempt, changes)
}

// report sends as few batches as will fit, since each costs a write of the record.
func (o *observer) report(ctx context.Context, ref gang.Ref, attempt int, changes []gang.Change) error {
	if len(changes) == 0 {
		return nil
	}
	err := work.Reports.Send(ctx, o.Bus, ref.ID, work.Input[gang.Report]{Gang: ref, Input: gang.Report{Attempt: attempt, Changes: changes}})
	if half := len(changes) / 2; half > 0 && errors.Is(err, nats.ErrMaxPayload) {
		return errors.Join(o.report(ctx, ref, attempt, changes[:half]), o.report(ctx, ref, attempt, changes[half:]))
	}
	return err
}

func (o *observer) logs(ctx context.Context, _ string, r query.ClusterLogsRequest) ([]query.LogChunk, error) {
	return o.cluster.Logs(ctx, cluster.Attempt{Ref: gang.Ref{Queue: r.Queue, ID: r.ID}, Number: r.Attempt}, r.LogCursor, r.Limit)
}
