package bind

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/utils/keymutex"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/reconcile"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/intake"
)

// workers is how many gangs are reconciled at once, besides those whose events are being handled.
const workers = 4

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, adoptions *intake.Store) {
	var loops []service.Loop
	for name := range env.Clusters {
		loops = append(loops, env.OwnCluster(name, func(ctx context.Context) error {
			b := newBinder(ctx, env, adoptions, name)
			env.Keep(ctx, b.loops()...)
			return nil
		}))
	}
	env.Keep(ctx, loops...)
}

// binder lasts for as long as this process owns a cluster.
type binder struct {
	*service.Env
	// name is the cluster's name.
	name    string
	cluster cluster.Cluster
	// queue has the gangs to reconcile apart from their events: after a sweep, or while a start waits for the cluster.
	queue reconcile.Queue[gang.Ref]
	// gangLocks keeps a worker from stopping members that an event's handler is starting.
	gangLocks keymutex.KeyMutex
	strays    *strayHandler
	// workloads is nil unless the cluster is a [cluster.WorkloadHost].
	workloads *workloadUpdater
}

func newBinder(ctx context.Context, env *service.Env, adoptions *intake.Store, name string) *binder {
	b := &binder{
		Env:       env,
		name:      name,
		cluster:   env.Clusters[name],
		queue:     reconcile.New[gang.Ref](ctx),
		gangLocks: keymutex.NewHashed(4096),
	}
	b.strays = &strayHandler{binder: b, attempts: reconcile.New[cluster.Attempt](ctx)}
	if host, ok := b.cluster.(cluster.WorkloadHost); ok {
		b.workloads = &workloadUpdater{Env: env, adoptions: adoptions, host: host, queue: reconcile.New[workloadGang](ctx)}
	}
	return b
}

func (b *binder) loops() []service.Loop {
	follower := service.ClusterFollower{
		Cluster:      b.name,
		EventKinds:   []events.Kind{events.Placed, events.Binding, events.Stopping, events.Preempting},
		EventKey:     bus.KeyToken(-2), // the gang's id
		OnEvent:      b.handleEvent,
		Matches:      func(r *gang.Record) bool { return r.WasPlacedOn(b.name) || b.hosts(r.Workload) },
		OnRecord:     b.enqueue,
		OnUnreadable: b.queue.Add,
		AfterSweep:   b.strays.enqueueAll,
	}
	loops := []service.Loop{
		b.queue.Workers(b.Log, workers, b.settleAndReconcile),
		b.strays.attempts.Workers(b.Log, workers, b.strays.reconcile),
		service.Every(time.Hour, func(ctx context.Context) error { return b.cluster.CleanUp(ctx, b.Gangs.Live) }),
	}
	if b.workloads != nil {
		follower.EventKinds = events.GangKinds()
		loops = append(loops, b.workloads.loops()...)
	}
	return append(loops, b.FollowCluster(follower))
}

// hosts reports whether a gang has a workload, and that workload is on this cluster.
func (b *binder) hosts(w *events.Workload) bool {
	return b.workloads != nil && w != nil && w.Cluster == b.name
}

// enqueue takes a gang that a sweep has found.
func (b *binder) enqueue(r *gang.Record) {
	if b.hosts(r.Workload) {
		b.workloads.enqueue(*r.Workload, r.Ref())
	}
	// A gang that has just left the cluster for a new attempt may have events that nobody else will publish.
	if r.WasPlacedOn(b.name) {
		b.queue.Add(r.Ref())
	}
}

func (b *binder) handleEvent(ctx context.Context, e service.GangEvent) error {
	if b.hosts(e.Workload) {
		b.workloads.enqueue(*e.Workload, e.Ref)
	}
	var reconcileErr, deleteErr error
	if b.mayStartOrStopMembers(e) {
		reconcileErr = b.reconcile(ctx, e.Ref, func() (gang.Record, error) { return b.readAfter(ctx, e) })
	}
	if b.hosts(e.Workload) && mayFollowRevocation(e) {
		deleteErr = b.workloads.deleteIfRevoked(ctx, e.Ref)
	}
	return errors.Join(reconcileErr, deleteErr)
}

// mayStartOrStopMembers reports whether an event may ask something of this cluster.
func (b *binder) mayStartOrStopMembers(e service.GangEvent) bool {
	if !slices.Contains(e.Clusters, b.name) {
		return false
	}
	switch e.Kind {
	case events.Placed, events.Binding, events.Stopping, events.Preempting:
		return true
	case events.Members: // a pending member has just joined, or is stuck
		return slices.ContainsFunc(e.Members, func(m events.Member) bool { return m.State == events.MemberPending })
	default:
		return false
	}
}

func mayFollowRevocation(e service.GangEvent) bool {
	return e.SlurmJobID != "" && (e.Kind == events.Stopping || e.Kind == events.Preempting || e.Kind == events.Failed)
}

// readAfter reads a gang's record after one of its events. For a new placement, a cached record saves a
// read. That is safe, because preparing can be undone, and recording it shows whether the record was current.
func (b *binder) readAfter(ctx context.Context, e service.GangEvent) (gang.Record, error) {
	if e.Kind == events.Placed && !e.Redelivered {
		r, err := b.Gangs.LiveAtLeast(ctx, e.Ref, e.Sequence)
		if err != nil {
			return r, err
		}
		if r.AwaitsPrepare(b.name) {
			return r, nil
		}
	}
	return b.Gangs.Settle(ctx, e.Ref)
}
