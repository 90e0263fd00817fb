package observe

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/reconcile"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

const (
	// workers is how many gangs, and how many workloads, are compared with the cluster at once.
	workers = 4
	// batchDelay lets a remote cluster's changes collect, since its Pods change one
	// by one and each report costs a write of the record.
	batchDelay = 25 * time.Millisecond
)

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, intakeStore *intake.Store, nodeStore *nodes.Store) {
	var loops []service.Loop
	for _, settings := range env.Config.Clusters {
		observed := observedCluster{Env: env, name: settings.Name, pool: settings.Pool, cluster: env.Clusters[settings.Name]}
		loops = append(loops, env.OwnCluster(settings.Name, func(ownership context.Context) error {
			o := newObserver(ownership, observed, intakeStore, nodeStore)
			env.Keep(ownership, o.loops()...)
			if !errors.Is(context.Cause(ownership), service.ErrUnreachable) {
				return nil
			}
			// Nothing could start there, and gangs may fit elsewhere.
			return nodeStore.CloseNodes(ctx, settings.Pool, settings.Name)
		}))
	}
	env.Keep(ctx, loops...)
}

// observedCluster is what each part of an observer works on.
type observedCluster struct {
	*service.Env
	// name and pool are the cluster's.
	name, pool string
	cluster    cluster.Cluster
}

// observer lasts for as long as this process owns a cluster. It hands events and records to its parts.
type observer struct {
	observedCluster
	room    *roomReporter
	members *memberReporter
	// workloads is nil unless the cluster is a [cluster.WorkloadHost].
	workloads *workloadReporter
	// claims is nil unless the cluster is a [cluster.ClaimReader].
	claims *claimReporter
}

func newObserver(ctx context.Context, c observedCluster, intakeStore *intake.Store, nodeStore *nodes.Store) *observer {
	o := &observer{
		observedCluster: c,
		room:            &roomReporter{observedCluster: c, store: nodeStore},
		members:         &memberReporter{observedCluster: c, queue: reconcile.New[gang.Ref](ctx)},
	}
	if host, ok := c.cluster.(cluster.WorkloadHost); ok {
		o.workloads = &workloadReporter{
			observedCluster: c,
			host:            host,
			intake:          intakeStore,
			members:         o.members,
			queue:           reconcile.New[events.Workload](ctx),
		}
	}
	if reader, ok := c.cluster.(cluster.ClaimReader); ok {
		o.claims = &claimReporter{observedCluster: c, reader: reader, queue: reconcile.New[gang.Ref](ctx)}
	}
	return o
}

func (o *observer) loops() []service.Loop {
	follower := service.ClusterFollower{
		Cluster:      o.name,
		EventKinds:   []events.Kind{events.Bound, events.Stopping, events.Preempting},
		OnEvent:      o.handleEvent,
		Matches:      o.concerns,
		OnRecord:     o.enqueue,
		OnUnreadable: o.members.queue.Add,
	}
	loops := []service.Loop{
		o.room.run,
		service.Answer(o.Env, query.ClusterLogs, o.name, newLogReader(o.cluster, o.Bus).read),
		service.Answer(o.Env, query.ClusterMembers, o.name, o.liveMembersOn),
		service.Answer(o.Env, query.ClusterUsage, o.name, usagePages(o.cluster)),
	}
	loops = append(loops, o.members.loops()...)
	if o.workloads != nil {
		follower.EventKinds = append(follower.EventKinds, events.Members, events.Succeeded, events.Failed, events.Cancelled)
		loops = append(loops, o.workloads.loops()...)
	}
	if o.claims != nil {
		follower.EventKinds = append(follower.EventKinds, events.Waiting)
		loops = append(loops, o.claims.loops()...)
	}
	if o.workloads != nil || o.claims != nil {
		follower.EventKinds = append(follower.EventKinds, events.Requeued)
	}
	return append(loops, o.FollowCluster(follower))
}

// hosts reports whether a gang has a workload, and that workload is on this cluster.
func (o *observer) hosts(w *events.Workload) bool {
	return o.workloads != nil && w != nil && w.Cluster == o.name
}

// readsClaimsFor reports whether this cluster should read any claims of a gang in that pool.
// A workload's claims are read with its roster instead.
func (o *observer) readsClaimsFor(pool string, w *events.Workload) bool {
	return o.claims != nil && pool == o.pool && w == nil
}

func (o *observer) concerns(r *gang.Record) bool {
	hasClaimsToRead := o.readsClaimsFor(r.Pool, r.Workload) && r.HasClaims()
	return slices.Contains(r.Clusters, o.name) || o.hosts(r.Workload) || hasClaimsToRead
}

// enqueue takes a gang that a sweep has found.
func (o *observer) enqueue(r *gang.Record) {
	if o.hosts(r.Workload) {
		o.workloads.enqueue(*r.Workload)
	}
	if o.readsClaimsFor(r.Pool, r.Workload) && r.HasClaims() {
		o.claims.queue.Add(r.Ref())
	}
	if slices.Contains(r.Clusters, o.name) {
		o.members.queue.Add(r.Ref())
	}
}

// handleEvent only enqueues. The event is acknowledged before the work is done, which
// loses nothing, since a successor begins with a sweep.
func (o *observer) handleEvent(_ context.Context, e service.GangEvent) error {
	mayNeedClaimsRead := e.Kind == events.Requeued || e.Reason == events.ReasonClaimsNotReady
	if mayNeedClaimsRead && o.readsClaimsFor(e.Pool, e.Workload) {
		o.claims.queue.Add(e.Ref)
	}
	if e.Kind == events.Waiting {
		return nil // it is consumed only for its claims
	}
	if o.hosts(e.Workload) {
		o.workloads.enqueue(*e.Workload)
	}
	if slices.Contains(e.Clusters, o.name) {
		o.members.enqueueAfter(e)
	}
	return nil
}

// liveMembersOn answers [query.ClusterMembers] with one live member of each attempt that is on any of the nodes.
func (o *observer) liveMembersOn(ctx context.Context, _ string, request query.MembersRequest) ([]query.LiveMember, error) {
	alive, err := o.cluster.Alive(ctx)
	if err != nil {
		return nil, err
	}
	asked := sets.New(request.Nodes...)
	var members []query.LiveMember
	for attempt, handles := range alive {
		i := slices.IndexFunc(handles, func(h cluster.Handle) bool { return asked.Has(h.Node) })
		if i >= 0 {
			members = append(members, query.LiveMember{Gang: attempt.Ref, Attempt: attempt.Number, Node: handles[i].Node})
		}
	}
	return members, nil
}

// wouldChange reports whether an input applies to a record, so that one which does not is never sent.
func wouldChange(r *gang.Record, input gang.Input) bool {
	_, applies := gang.Apply(*r, input, time.Now())
	return applies
}
