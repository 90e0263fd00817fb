package place

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/bus"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/placement"
	"github.com/muster-scheduler/muster/internal/query"
	"github.com/muster-scheduler/muster/internal/service"
	"github.com/muster-scheduler/muster/internal/store"
	"github.com/muster-scheduler/muster/internal/work"
)

// inFlight is how many records a round reads or writes at once.
const inFlight = 16

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env) {
	var loops []service.Loop
	for _, pool := range env.Config.Pools {
		loops = append(loops, env.Own(pool.Name, func(ctx context.Context) error { return own(ctx, env, pool.Name) }))
	}
	env.Keep(ctx, loops...)
}

// owner is one term of owning a pool.
type owner struct {
	*service.Env
	pool string
	// resign ends the term. After a failed round the engine may be ahead of the
	// records, and a new term is the one way to bring them together again.
	resign context.CancelCauseFunc

	mu     sync.Mutex
	fence  *store.Fence
	engine *placement.Engine
}

func own(ctx context.Context, env *service.Env, pool string) error {
	ctx, resign := context.WithCancelCause(ctx)
	o := &owner{Env: env, pool: pool, resign: resign, engine: placement.New()}
	var others sync.WaitGroup
	defer others.Wait()
	resign(env.Bus.Consume(ctx, bus.Consumer{
		Name: env.Name + "-" + pool, Stream: events.Stream, FromNow: true, HandleAll: o.gangsChanged,
		Subjects: bus.GangEvents(events.Queued, events.Members, events.Requeued, events.Succeeded, events.Failed, events.Cancelled),
		Started: func(ctx context.Context) error {
			if err := o.round(ctx, o.load); err != nil {
				return err
			}
			others.Go(func() {
				env.Keep(ctx, service.Answer(env, query.PoolWhy, pool, o.why), env.Consume(bus.Consumer{
					Name: env.Name + "-" + pool, Stream: bus.Work, Subjects: []string{work.NodesChanged.Subject(pool)},
					HandleAll: func(ctx context.Context, _ []bus.Message) error { return o.round(ctx, o.loadNodes) },
				}))
			})
			return nil
		},
	}))
	return context.Cause(ctx)
}

// load finishes the last owner's plan before it reads anything, or it would see
// as free the room that the plan gives away.
func (o *owner) load(ctx context.Context) (err error) {
	var plan store.Plan
	if o.fence, plan, err = o.Store.Fence(ctx, o.pool); err != nil {
		return err
	}
	if err := o.apply(ctx, plan); err != nil {
		return err
	}
	return errors.Join(o.loadNodes(ctx), o.Store.ScanLive(ctx, store.AnyQueue, func(r gang.Record) error {
		if r.Pool == o.pool {
			o.engine.SetGang(&r)
		}
		return nil
	}))
}

func (o *owner) loadNodes(ctx context.Context) error {
	for _, cluster := range o.Config.ClustersIn(o.pool) {
		inventory, err := o.Store.Inventory(ctx, cluster)
		if err != nil {
			return err
		}
		o.engine.SetNodes(cluster, inventory.Nodes)
	}
	return nil
}

// gangsChanged takes an event only as a hint to read the record, so neither
// order nor repeats matter.
func (o *owner) gangsChanged(ctx context.Context, messages []bus.Message) error {
	var changed []gang.Ref
	seen := map[gang.Ref]bool{}
	for _, m := range messages {
		ref, data, err := service.EventGang(m)
		if err != nil {
			return err
		}
		if data.Pool == o.pool && !seen[ref] {
			changed, seen[ref] = append(changed, ref), true
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return o.round(ctx, func(ctx context.Context) error { return o.refresh(ctx, changed, o.Store.Live) })
}

// round takes in a change, and commits and applies whatever follows from it.
func (o *owner) round(ctx context.Context, change func(context.Context) error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	err := errors.Join(ctx.Err(), change(ctx))
	for err == nil {
		plan := planOf(o.engine.Decide(time.Now()))
		if len(plan.Places)+len(plan.Waits) == 0 {
			// A deposed owner must not acknowledge what its successor needs to see.
			err = o.fence.Check(ctx)
			break
		}
		if err = o.fence.Commit(ctx, plan); err == nil {
			err = o.apply(ctx, plan) // a refusal frees room, so decide again
		}
	}
	if err != nil {
		o.resign(err)
	}
	return err
}

func planOf(decisions []placement.Decision) (plan store.Plan) {
	for _, d := range decisions {
		if d.Place != nil {
			plan.Places = append(plan.Places, work.Input[gang.Place]{Gang: d.Gang, Input: *d.Place})
		} else {
			plan.Waits = append(plan.Waits, work.Input[gang.Wait]{Gang: d.Gang, Input: *d.Wait})
		}
	}
	return plan
}

func (o *owner) apply(ctx context.Context, plan store.Plan) error {
	var refs []gang.Ref
	inputs := map[gang.Ref]gang.Input{}
	for _, place := range plan.Places {
		refs, inputs[place.Gang] = append(refs, place.Gang), place.Input
	}
	for _, wait := range plan.Waits {
		refs, inputs[wait.Gang] = append(refs, wait.Gang), wait.Input
	}
	return o.refresh(ctx, refs, func(ctx context.Context, ref gang.Ref) (gang.Record, error) {
		return o.Store.Apply(ctx, ref, inputs[ref])
	})
}

// refresh gives the engine each gang's record, as fetch returns it.
func (o *owner) refresh(ctx context.Context, refs []gang.Ref, fetch func(context.Context, gang.Ref) (gang.Record, error)) error {
	records := make([]gang.Record, len(refs))
	var fetches errgroup.Group
	fetches.SetLimit(inFlight)
	for i, ref := range refs {
		fetches.Go(func() (err error) {
			records[i], err = fetch(ctx, ref)
			return err
		})
	}
	if err := fetches.Wait(); err != nil {
		return err
	}
	for i := range records {
		if records[i].State == "" {
			o.engine.RemoveGang(refs[i].ID)
		} else {
			o.engine.SetGang(&records[i])
		}
	}
	return nil
}

// why has no position for a gang that is not in the engine's line.
func (o *owner) why(_ context.Context, _, id string) (query.Reason, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	why, _ := o.engine.Explain(id)
	reason := query.Reason{Reason: why.Reason, Message: why.Message, Position: why.Position}
	for _, blocker := range why.BlockedBy {
		reason.BlockedBy = append(reason.BlockedBy, query.Blocker{ID: blocker.ID, Queue: blocker.Queue, Name: blocker.Name})
	}
	return reason, nil
}
