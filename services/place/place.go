package place

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/runtime/telemetry"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/store"
)

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env) {
	var loops []service.Loop
	for _, pool := range env.Config.Pools {
		if pool.Slurm == nil {
			loops = append(loops, env.Own(pool.Name, func(ctx context.Context) error { return own(ctx, env, pool.Name, env.Config.Placement(pool)) }))
		}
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
	census *telemetry.Census
	// occupied lists the nodes that each shard named when it was last read.
	occupied map[shard][]string
}

func own(ctx context.Context, env *service.Env, pool string, settings model.PoolSettings) error {
	ctx, resign := context.WithCancelCause(ctx)
	o := &owner{Env: env, pool: pool, resign: resign, engine: placement.New(settings), census: env.Telemetry.Census(ctx, pool), occupied: map[shard][]string{}}
	var others sync.WaitGroup
	defer others.Wait()
	resign(env.Bus.Consume(ctx, bus.Consumer{
		Name: env.Name + "-" + pool, Stream: events.Stream, Ephemeral: true, HandleAll: o.gangsChanged,
		Subjects: bus.GangEvents(events.Waiting, events.Queued, events.Running, events.Members, events.Joining, events.Preempting,
			events.Stopping, events.Requeued, events.Succeeded, events.Failed, events.Cancelled),
		Started: func(ctx context.Context) error {
			if err := o.round(ctx, o.load); err != nil {
				return err
			}
			others.Go(func() {
				env.Keep(ctx, service.Answer(env, query.PoolWhy, pool, o.why), service.Answer(env, query.PoolStatus, pool, o.standing), env.Consume(bus.Consumer{
					Name: env.Name + "-" + pool, Stream: bus.Work, Subjects: []string{work.NodesChanged.Subject(pool)},
					HandleAll: o.nodesChanged,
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
	o.fence, plan, err = o.Store.Fence(ctx, o.pool)
	if err != nil {
		return err
	}
	if err := o.apply(ctx, plan); err != nil {
		return err
	}
	if err := errors.Join(o.loadNodes(ctx), o.Store.ScanLive(ctx, store.AnyQueue, func(r gang.Record) error {
		if r.Pool == o.pool {
			o.take(r.ID, &r)
		}
		return nil
	})); err != nil {
		return err
	}
	for _, claim := range plan.Nominations {
		o.engine.Restore(claim)
	}
	return o.preempt(ctx, o.engine.Nominations())
}

// gangsChanged takes an event only as a hint to read the record, so neither
// order nor repeats matter.
func (o *owner) gangsChanged(ctx context.Context, messages []bus.Message) error {
	var changed []gang.Ref
	inOrder := !slices.ContainsFunc(messages, func(m bus.Message) bool { return m.Again })
	// A gang's last event stands for the rest, which are not even decoded.
	last := map[string]service.GangEvent{}
	for _, m := range slices.Backward(messages) {
		if _, known := last[m.Token(-2)]; known {
			continue
		}
		e, err := service.ReadEvent(m)
		if err != nil {
			return err
		}
		last[e.Ref.ID] = e
		if e.Pool == o.pool {
			changed = append(changed, e.Ref)
		}
	}
	slices.Reverse(changed)
	if len(changed) == 0 {
		return nil
	}
	return o.round(ctx, func(ctx context.Context) error {
		return o.refresh(ctx, changed, func(ctx context.Context, ref gang.Ref) (gang.Record, error) {
			switch e := last[ref.ID]; {
			case e.Kind.Final():
				return gang.Record{}, nil
			case inOrder:
				return o.Store.LiveAtLeast(ctx, ref, e.Sequence)
			}
			return o.Store.Live(ctx, ref)
		})
	})
}

// why has no reason for a gang that is not waiting in the engine.
func (o *owner) why(_ context.Context, _, id string) (gang.Wait, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	wait, _ := o.engine.Explain(id, time.Now())
	return wait, nil
}

func (o *owner) standing(context.Context, string, struct{}) (model.PoolStatus, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.engine.Status(time.Now()), nil
}
