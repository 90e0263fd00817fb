package observe

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/reconcile"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

const (
	// lookers is how many gangs, and how many workloads, are looked at at once.
	lookers = 4
	// gather is how long a shared cluster's changes are left to gather, since its
	// Pods change one by one and each report costs a write of the record.
	gather = 25 * time.Millisecond
)

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, intakeStore *intake.Store, nodeStore *nodes.Store) {
	var loops []service.Loop
	for _, settings := range env.Config.Clusters {
		loops = append(loops, env.OwnCluster(settings.Name, func(term context.Context) error {
			o := &observer{Env: env, intake: intakeStore, nodeStore: nodeStore, settings: settings, cluster: env.Clusters[settings.Name], gangs: reconcile.New[gang.Ref](term)}
			o.own(term)
			if errors.Is(context.Cause(term), service.ErrUnreachable) {
				// Nothing could start there, and gangs may fit elsewhere.
				return nodeStore.CloseNodes(ctx, settings.Pool, settings.Name)
			}
			return nil
		}))
	}
	env.Keep(ctx, loops...)
}

// observer is one term of owning a cluster.
type observer struct {
	*service.Env
	intake    *intake.Store
	nodeStore *nodes.Store
	settings  config.Cluster
	cluster   cluster.Cluster
	gangs     reconcile.Queue[gang.Ref]
	// bound has the number of each bound event that has yet to be looked into.
	bound sync.Map
	// These are set only for a shared cluster.
	shared    cluster.Kubernetes
	workloads reconcile.Queue[events.Workload]
	claimants *claimants
	kept      *keptLogs
}

func (o *observer) own(ctx context.Context) {
	name, delay := o.settings.Name, time.Duration(0)
	kinds := []events.Kind{events.Bound, events.Stopping, events.Preempting}
	loops := []service.Loop{
		o.reportRoom,
		func(ctx context.Context) error {
			return o.cluster.Watch(ctx, func(a cluster.Attempt) { o.gangs.AddAfter(a.Ref, delay) })
		},
		o.gangs.Follow(o.Log, lookers, o.look),
		service.Answer(o.Env, query.ClusterLogs, name, o.logs),
		service.Answer(o.Env, query.ClusterMembers, name, o.membersOn),
		service.Answer(o.Env, query.ClusterUsage, name, usagePages(o.cluster)),
	}
	if shared, ok := o.cluster.(cluster.Kubernetes); ok {
		o.shared, o.workloads, delay = shared, reconcile.New[events.Workload](ctx), gather
		o.kept = newKeptLogs(o.Bus)
		kinds = append(kinds, events.Members, events.Unschedulable, events.Requeued, events.Succeeded, events.Failed, events.Cancelled)
		loops = append(loops, o.followClaims(ctx)...)
		loops = append(loops, o.workloads.Follow(o.Log, lookers, o.lookAtWorkload), func(ctx context.Context) error {
			return shared.WatchWorkloads(ctx, func(w events.Workload) { o.hintWorkload(&w) })
		})
	}
	o.Keep(ctx, append(loops, o.FollowCluster(name, bus.Consumer{Handle: o.handle, Subjects: bus.GangEvents(kinds...)}, o.sweep()))...)
}

// handle may acknowledge before the look, since a successor begins with a sweep.
func (o *observer) handle(_ context.Context, m bus.Message) error {
	e, err := service.ReadEvent(m)
	if err != nil {
		return err
	}
	if e.Kind == events.Requeued || e.Reason == events.ReasonClaimsNotReady {
		o.hintClaims(e.Ref, e.Pool, e.Workload)
	}
	if e.Kind == events.Unschedulable {
		return nil
	}
	o.hintWorkload(e.Workload)
	if slices.Contains(e.Clusters, o.settings.Name) {
		if e.Kind == events.Bound && !m.Again {
			o.bound.Store(e.Ref, e.Sequence)
		} else {
			o.bound.Delete(e.Ref) // the look must see this change too
		}
		o.gangs.Add(e.Ref)
	}
	return nil
}

func (o *observer) sweep() service.Loop {
	name := o.settings.Name
	return o.SweepGangs(func(r *gang.Record) bool {
		return slices.Contains(r.Clusters, name) || r.Adopted() && r.Workload.Cluster == name ||
			o.shared != nil && r.Pool == o.settings.Pool && r.HasClaims()
	}, func(_ context.Context, r *gang.Record) error {
		o.hintWorkload(r.Workload)
		if r.HasClaims() {
			o.hintClaims(r.Ref(), r.Pool, r.Workload)
		}
		if slices.Contains(r.Clusters, name) {
			o.gangs.Add(r.Ref())
		}
		return nil
	})
}
