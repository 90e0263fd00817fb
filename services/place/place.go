package place

import (
	"context"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
	"github.com/muster-scheduler/muster/internal/core/placement/predict"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/runtime/pool"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, nodeStore *nodes.Store, control *kv.Bucket) {
	var loops []service.Loop
	for _, settings := range env.Config.Pools {
		if settings.Slurm != nil {
			continue
		}
		newOwner := func(term *pool.Term) pool.Owner {
			o := &owner{Term: term, engine: placement.New(env.Config.Placement(settings)), wake: newWakeTimer()}
			if settings.Order == config.Responsive {
				o.learner = &learner{owner: o, control: control}
			}
			return o
		}
		loops = append(loops, pool.Own(env, nodeStore, settings.Name, newOwner))
	}
	env.Keep(ctx, loops...)
}

// owner keeps a pool in the engine for one term. It is a [pool.Owner].
type owner struct {
	*pool.Term

	// mu is held for a whole round, and for each answer to a question.
	mu     sync.Mutex
	engine engine
	// wake fires when the engine has asked for a round.
	wake *time.Timer
	// learner is nil unless the pool has the responsive order.
	learner *learner
}

// engine is what an owner uses of a [placement.Engine].
type engine interface {
	nodes.Copy
	SetGang(*gang.Record)
	RemoveGang(id string)
	SetOccupants(cluster, node string, occupants []model.Occupant)
	SetHistory(*predict.History)
	Restore(placement.Nomination) bool
	Decide(now time.Time) placement.Decisions
	Nominations() []placement.Nomination
	Explain(id string, now time.Time) (gang.Wait, bool)
	ExplainQuickly(id string, now time.Time) (gang.Wait, bool)
	Status(now time.Time) model.PoolStatus
}

func (o *owner) EventKinds() []events.Kind {
	return []events.Kind{
		events.Waiting, events.Queued, events.Running, events.Members, events.Joining, events.Preempting,
		events.Stopping, events.Requeued, events.Succeeded, events.Failed, events.Cancelled,
	}
}

func (o *owner) Begin(ctx context.Context) error {
	if err := o.round(ctx, o.load); err != nil {
		return err
	}
	answerWhy := service.Answer(o.Env, query.PoolWhy, o.Pool, o.why)
	answerStatus := service.Answer(o.Env, query.PoolStatus, o.Pool, o.status)
	o.Go(func() { o.Keep(ctx, answerWhy, answerStatus) })
	o.Go(func() { o.decideWhenWoken(ctx) })
	if o.learner != nil {
		o.Go(func() { o.Keep(ctx, o.learner.follow, service.Every(saveInterval, o.learner.trySave)) })
	}
	return nil
}

// load finishes the last owner's plan before it reads anything, or it would see
// as free the room that the plan gives away.
func (o *owner) load(ctx context.Context) error {
	var last Plan
	if err := o.TakeOver(ctx, &last); err != nil {
		return err
	}
	if err := o.Apply(ctx, last.commands()...); err != nil {
		return err
	}
	if o.learner != nil {
		if err := o.learner.restore(ctx); err != nil {
			return err
		}
	}
	if err := o.Load(ctx); err != nil {
		return err
	}
	for _, nomination := range last.Nominations {
		o.engine.Restore(nomination)
	}
	return o.sendVictims(ctx, o.engine.Nominations())
}

func (o *owner) Changed(ctx context.Context, changes pool.Changes) error {
	return o.round(ctx, func(ctx context.Context) error { return o.Read(ctx, changes) })
}

func (o *owner) SetGang(_ context.Context, ref gang.Ref, r *gang.Record) error {
	if r.Exists() {
		o.engine.SetGang(r)
	} else {
		o.engine.RemoveGang(ref.ID)
	}
	return nil
}

func (o *owner) SetNodes(cluster string, all []model.Node) { o.engine.SetNodes(cluster, all) }

func (o *owner) SetNode(cluster string, node model.Node) { o.engine.SetNode(cluster, node) }

func (o *owner) RemoveNode(cluster, name string) { o.engine.RemoveNode(cluster, name) }

func (o *owner) SetBudgets(cluster string, budgets []model.Budget) {
	o.engine.SetBudgets(cluster, budgets)
}

func (o *owner) SetOccupants(cluster, node string, occupants []model.Occupant) {
	o.engine.SetOccupants(cluster, node, occupants)
}

// why answers [query.PoolWhy]. It has no reason for a gang that is not waiting in the engine.
func (o *owner) why(_ context.Context, _, id string) (gang.Wait, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	wait, _ := o.engine.Explain(id, time.Now())
	return wait, nil
}

// status answers [query.PoolStatus].
func (o *owner) status(context.Context, string, struct{}) (model.PoolStatus, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.engine.Status(time.Now()), nil
}
