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
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/reconcile"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// sweepers is how many gangs a sweep brings into line at once.
const sweepers = 4

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, intakeStore *intake.Store) {
	var loops []service.Loop
	for name, c := range env.Clusters {
		loops = append(loops, env.OwnCluster(name, func(ctx context.Context) error {
			(&binder{Env: env, intake: intakeStore, name: name, cluster: c, working: keymutex.NewHashed(4096)}).own(ctx)
			return nil
		}))
	}
	env.Keep(ctx, loops...)
}

// binder is one term of owning a cluster.
type binder struct {
	*service.Env
	intake  *intake.Store
	name    string
	cluster cluster.Cluster
	// working keeps a sweep from stopping members that an event's handler is starting.
	working keymutex.KeyMutex
	swept   reconcile.Queue[gang.Ref]
	// narrator is nil unless the cluster is shared.
	narrator *narrator
}

func (b *binder) own(ctx context.Context) {
	b.swept = reconcile.New[gang.Ref](ctx)
	kinds := []events.Kind{events.Placed, events.Binding, events.Stopping, events.Preempting}
	loops := []service.Loop{
		b.swept.Follow(b.Log, sweepers, func(ctx context.Context, ref gang.Ref) error { return b.reconcile(ctx, ref, b.Gangs.Settle) }),
		service.Every(time.Hour, func(ctx context.Context) error { return b.cluster.CleanUp(ctx, b.Gangs.Live) }),
	}
	if shared, ok := b.cluster.(cluster.Kubernetes); ok {
		b.narrator = &narrator{Env: b.Env, intake: b.intake, cluster: shared, hints: reconcile.New[story](ctx)}
		kinds, loops = events.GangKinds(), append(loops, b.narrator.loops()...)
	}
	consumer := bus.Consumer{Key: bus.KeyToken(-2), Handle: b.handle, Subjects: bus.GangEvents(kinds...)}
	b.Keep(ctx, append(loops, b.FollowCluster(b.name, consumer, b.sweep()))...)
}

func (b *binder) handle(ctx context.Context, m bus.Message) error {
	e, err := service.ReadEvent(m)
	if err != nil {
		return err
	}
	b.narrate(e.Workload, e.Ref)
	if b.calledFor(e) {
		err = b.reconcile(ctx, e.Ref, func(ctx context.Context, ref gang.Ref) (gang.Record, error) {
			// Preparing can be undone, and recording it shows whether the record was still current.
			if e.Kind == events.Placed && !m.Again {
				if r, err := b.Gangs.LiveAtLeast(ctx, ref, e.Sequence); err != nil || r.State == events.StatePlaced && r.Awaits(b.name, r.Prepared) {
					return r, err
				}
			}
			return b.Gangs.Settle(ctx, ref)
		})
	}
	if e.SlurmJobID != "" && (e.Kind == events.Stopping || e.Kind == events.Preempting || e.Kind == events.Failed) {
		err = errors.Join(err, b.deleteIfDoomed(ctx, e.Workload, e.Ref))
	}
	return err
}

// calledFor reports whether an event may ask something of this cluster's members.
func (b *binder) calledFor(e service.GangEvent) bool {
	switch e.Kind {
	case events.Placed, events.Binding, events.Stopping, events.Preempting:
		return slices.Contains(e.Clusters, b.name)
	case events.Members: // a pending one has joined, or is stuck
		return slices.Contains(e.Clusters, b.name) && slices.ContainsFunc(e.Members, func(m events.Member) bool { return m.State == events.MemberPending })
	}
	return false
}

// deleteIfDoomed reads a gang that has ended too, as one does that had no member yet.
func (b *binder) deleteIfDoomed(ctx context.Context, w *events.Workload, ref gang.Ref) error {
	shared, ok := b.cluster.(cluster.Kubernetes)
	if !ok || w == nil || w.Cluster != b.name {
		return nil
	}
	r, err := b.Gangs.Get(ctx, ref)
	if workload.MustBeDeleted(&r) {
		return shared.DeleteWorkload(ctx, &r)
	} else if errors.Is(err, kv.ErrNotFound) {
		return nil
	}
	return err
}

func (b *binder) narrate(w *events.Workload, ref gang.Ref) {
	if b.narrator != nil && w != nil && w.Cluster == b.name {
		b.narrator.hint(story{*w, ref})
	}
}

func (b *binder) sweep() service.Loop {
	sweepGangs := b.SweepGangs(func(r *gang.Record) bool {
		return r.WasPlacedOn(b.name) || r.Adopted() && r.Workload.Cluster == b.name
	}, func(_ context.Context, r *gang.Record) error {
		// One that has just been requeued may have events that nobody else will publish.
		b.narrate(r.Workload, r.Ref())
		if r.WasPlacedOn(b.name) {
			b.swept.Add(r.Ref())
		}
		return nil
	})
	return func(ctx context.Context) error { return errors.Join(sweepGangs(ctx), b.sweepStrays(ctx)) }
}
