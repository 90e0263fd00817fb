package observe

import (
	"context"
	"sync"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/reconcile"
	"github.com/muster-scheduler/muster/internal/runtime/service"
)

// claimants are the submitted gangs that wait, and have claims which only a cluster can read.
type claimants struct {
	reconcile.Queue[gang.Ref]
	waiting sync.Map // of gang.Ref
}

func (o *observer) followClaims(ctx context.Context) []service.Loop {
	o.claimants = &claimants{Queue: reconcile.New[gang.Ref](ctx)}
	return []service.Loop{o.claimants.Follow(o.Log, 1, o.readClaims), func(ctx context.Context) error {
		return o.shared.WatchClaims(ctx, func() {
			for ref := range o.claimants.waiting.Range {
				o.claimants.AddAfter(ref.(gang.Ref), gather)
			}
		})
	}}
}

func (o *observer) hintClaims(ref gang.Ref, pool string, w *events.Workload) {
	if o.shared != nil && pool == o.settings.Pool && w == nil {
		o.claimants.Add(ref)
	}
}

func (o *observer) readClaims(ctx context.Context, ref gang.Ref) error {
	r, err := o.Gangs.Live(ctx, ref)
	if err != nil {
		return err
	} else if r.State != events.StateQueued || !r.HasClaims() {
		o.claimants.waiting.Delete(ref)
		return nil
	}
	o.claimants.waiting.Store(ref, nil) // before the reading, so that no change falls between the two
	roles, err := o.shared.ReadClaims(&r)
	if err == nil {
		_, err = o.Gangs.Apply(ctx, ref, gang.ClaimsRead{Attempt: r.Attempt, Cluster: o.settings.Name, Roles: roles})
	}
	return err
}
