// Package pool is how the owner of a pool follows it, whichever allocator the pool has.
//
// A [Term] lasts while one process holds the pool's lease. It tells its [Owner] which gangs and nodes
// have changed. The owner reads them when it is ready, so that a read never races with its own writes.
// Any error ends the term, and the next one loads everything again.
package pool

import (
	"context"
	"sync"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/runtime/telemetry"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/lease"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// Owner is an allocator, for one term.
type Owner interface {
	// EventKinds are those of the gang events that may change a decision.
	EventKinds() []events.Kind
	// Begin runs first, once no later change can be missed. It must call [Term.TakeOver],
	// and have [Term.Load] or [Term.LoadSettled] called before any [Term.Read].
	Begin(ctx context.Context) error
	// Changed is told what to pass to [Term.Read]. Two calls may run at once.
	Changed(ctx context.Context, changes Changes) error

	// SetGang is given a gang's record, which is the zero record if the gang is no longer live.
	SetGang(ctx context.Context, ref gang.Ref, r *gang.Record) error
	// Copy is given the clusters' nodes and budgets.
	nodes.Copy
	// SetOccupants is given one node's occupants, which are nil once it has none.
	SetOccupants(cluster, node string, occupants []model.Occupant)
}

// Term is one process's ownership of a pool. Its methods that read or apply are not for concurrent use.
type Term struct {
	*service.Env
	// Pool is the pool's name.
	Pool string
	// Fence is set by [Term.TakeOver].
	Fence *lease.Fence

	owner       Owner
	nodes       *nodes.Store
	inventories *nodes.Follower
	gangCounts  *telemetry.GangCounts
	// occupied lists the nodes that each shard named when it was last read.
	occupied map[shard][]string

	end     context.CancelCauseFunc
	running sync.WaitGroup
}

// Own is the loop that runs a term whenever this process has the pool's lease.
func Own(env *service.Env, nodeStore *nodes.Store, pool string, newOwner func(*Term) Owner) service.Loop {
	return env.Own(pool, func(ctx context.Context) error {
		ctx, end := context.WithCancelCause(ctx)
		t := &Term{
			Env:        env,
			Pool:       pool,
			nodes:      nodeStore,
			gangCounts: env.Telemetry.CountGangs(ctx, pool),
			occupied:   map[shard][]string{},
			end:        end,
		}
		t.owner = newOwner(t)
		t.inventories = nodeStore.Follow(t.owner)
		end(t.consumeGangEvents(ctx))
		t.running.Wait()
		return context.Cause(ctx)
	})
}

// TakeOver shuts out the pool's earlier owners, and reads their last plan into last.
func (t *Term) TakeOver(ctx context.Context, last lease.Plan) error {
	fence, err := t.Leases.Fence(ctx, t.Pool, last)
	t.Fence = fence
	return err
}

// Go runs a function beside the term, which waits for it before it gives up the lease.
func (t *Term) Go(run func()) { t.running.Go(run) }

// End ends the term, for that cause.
func (t *Term) End(cause error) { t.end(cause) }

func (t *Term) consumeGangEvents(ctx context.Context) error {
	return t.Bus.Consume(ctx, bus.Consumer{
		Name:      t.Name + "-" + t.Pool,
		Stream:    events.Stream,
		Subjects:  bus.GangEvents(t.owner.EventKinds()...),
		Ephemeral: true,
		Started:   t.begin,
		HandleAll: t.handleGangEvents,
	})
}

func (t *Term) begin(ctx context.Context) error {
	if err := t.owner.Begin(ctx); err != nil {
		return err
	}
	nodeChanges := t.Consume(bus.Consumer{
		// A work queue allows one consumer for a subject, so the name is the same under either allocator.
		Name:      "place-" + t.Pool,
		Stream:    bus.Work,
		Subjects:  []string{nodes.Changes.Subject(t.Pool)},
		HandleAll: t.handleNodeChanges,
	})
	t.Go(func() { t.Keep(ctx, nodeChanges) })
	return nil
}

func (t *Term) handleGangEvents(ctx context.Context, messages []bus.Message) error {
	changes, err := gangChanges(t.Pool, messages)
	if err != nil || len(changes.gangs) == 0 {
		return err
	}
	return t.endOnError(t.owner.Changed(ctx, changes))
}

func (t *Term) handleNodeChanges(ctx context.Context, messages []bus.Message) error {
	changes, err := nodeChanges(t.Config.ClustersIn(t.Pool), messages)
	if err != nil {
		return err
	}
	if err := t.owner.Changed(ctx, changes); err != nil {
		return t.endOnError(err)
	}
	// All owners share this consumer, so a deposed one must not acknowledge what its successor needs to see.
	return t.endOnError(t.Fence.Check(ctx))
}

// endOnError ends the term after a failure. The owner's view may be ahead of the records
// then, and a new term is the one way to bring them together again.
func (t *Term) endOnError(err error) error {
	if err != nil {
		t.End(err)
	}
	return err
}
