package slurm

import (
	"context"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/runtime/pool"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/installation"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/lease"
	"github.com/muster-scheduler/muster/internal/state/nodes"
	"github.com/muster-scheduler/muster/services/slurm/plan"
	"github.com/muster-scheduler/muster/services/slurm/rest"
)

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, nodeStore *nodes.Store, control *kv.Bucket) {
	var loops []service.Loop
	for _, settings := range env.Config.Pools {
		if settings.Slurm == nil {
			continue
		}
		newOwner := func(term *pool.Term) pool.Owner {
			return &owner{
				Term:      term,
				settings:  settings.Slurm,
				nodeStore: nodeStore,
				control:   control,
				slurm:     rest.New(settings.Slurm.URL, settings.Slurm.User, settings.Slurm.TokenFile),
				inbox:     pool.NewInbox(),
			}
		}
		loops = append(loops, pool.Own(env, nodeStore, settings.Name, newOwner))
	}
	env.Keep(ctx, loops...)
}

// owner runs a pool's planner for one term. It is a [pool.Owner].
//
// Only the goroutine in [owner.run] uses the planner and calls Slurm. The handlers of messages and
// of questions touch only inbox and waits, so a Slurm that hangs holds up neither.
type owner struct {
	*pool.Term
	settings  *config.Slurm
	nodeStore *nodes.Store
	control   *kv.Bucket
	slurm     *rest.Client
	planner   *plan.Planner

	inbox *pool.Inbox
	waits sync.Map // gang id -> gang.Wait
}

func (o *owner) EventKinds() []events.Kind {
	return []events.Kind{
		events.Waiting, events.Queued, events.Bound, events.Members, events.Joining, events.Preempting,
		events.Stopping, events.Requeued, events.Succeeded, events.Failed, events.Cancelled,
	}
}

func (o *owner) Begin(ctx context.Context) error {
	if err := o.load(ctx); err != nil {
		return err
	}
	o.Go(func() {
		o.End(o.run(ctx))
		o.finalPass(ctx)
	})
	answerWhy := service.Answer(o.Env, query.PoolWhy, o.Pool, o.why)
	o.Go(func() { o.Keep(ctx, answerWhy) })
	return nil
}

func (o *owner) load(ctx context.Context) error {
	installationID, err := installation.ID(ctx, o.control)
	if err != nil {
		return err
	}
	// A Slurm pool stores no plan, since its jobs say what the last owner did.
	if err := o.TakeOver(ctx, new(lease.Epoch)); err != nil {
		return err
	}
	notes, err := o.loadNotes(ctx)
	if err != nil {
		return err
	}
	o.planner = plan.New(o.plannerSettings(installationID), notes)
	return o.LoadSettled(ctx)
}

func (o *owner) plannerSettings(installationID string) plan.Settings {
	rights := map[string]plan.Rights{}
	for _, queue := range o.Config.Queues {
		rights[queue.Name] = plan.Rights{Partitions: queue.Slurm.Partitions, QoS: queue.Slurm.QoS, Reservations: queue.Slurm.Reservations}
	}
	return plan.Settings{
		Installation:   installationID,
		Pool:           o.Pool,
		Clusters:       o.Config.ClustersIn(o.Pool),
		NodeLabel:      o.settings.NodeLabel,
		PollInterval:   o.settings.PollInterval,
		KeepAllocation: o.settings.KeepAllocation,
		Rights:         rights,
	}
}

// Changed lets a message be acknowledged before the owner has acted on it. That is safe, since a successor loads everything.
func (o *owner) Changed(_ context.Context, changes pool.Changes) error {
	o.inbox.Put(changes)
	return nil
}

// SetGang reads the final record of a gang that has just ended, since it says whether a successor may inherit the job.
func (o *owner) SetGang(ctx context.Context, ref gang.Ref, r *gang.Record) error {
	if !r.Exists() && o.planner.HasGang(ref.ID) {
		final, err := o.Gangs.Find(ctx, ref)
		if err != nil {
			return err
		}
		r = &final
	}
	o.planner.SetGang(ref.ID, r, time.Now())
	if !plan.Waits(r) {
		o.waits.Delete(ref.ID)
	}
	return nil
}

func (o *owner) SetNodes(cluster string, all []model.Node) { o.planner.SetNodes(cluster, all) }

func (o *owner) SetNode(cluster string, node model.Node) { o.planner.SetNode(cluster, node) }

func (o *owner) RemoveNode(cluster, name string) { o.planner.RemoveNode(cluster, name) }

// SetBudgets does nothing, since Slurm chooses whom to preempt.
func (*owner) SetBudgets(string, []model.Budget) {}

func (o *owner) SetOccupants(cluster, node string, occupants []model.Occupant) {
	o.planner.SetOccupants(plan.NodeID{Cluster: cluster, Name: node}, occupants)
}

// why answers [query.PoolWhy]. It has no reason for a gang that the planner has not explained.
func (o *owner) why(_ context.Context, _, id string) (gang.Wait, error) {
	stored, _ := o.waits.Load(id)
	wait, _ := stored.(gang.Wait)
	return wait, nil
}
