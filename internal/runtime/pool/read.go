package pool

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// inFlight is how many records are read or written at once.
const inFlight = 16

// Load gives the owner all of the pool's nodes, and then all of its live gangs.
func (t *Term) Load(ctx context.Context) error {
	return t.load(ctx, func(r *gang.Record) error { return t.setGang(ctx, r.Ref(), r) })
}

// LoadSettled is [Term.Load] for an owner that stores no plan to finish. It settles each
// gang, since the last owner may have died between changing a record and publishing its events.
func (t *Term) LoadSettled(ctx context.Context) error {
	var refs []gang.Ref
	err := t.load(ctx, func(r *gang.Record) error {
		refs = append(refs, r.Ref())
		return nil
	})
	if err != nil {
		return err
	}
	return t.Settle(ctx, refs)
}

func (t *Term) load(ctx context.Context, visit func(*gang.Record) error) error {
	if err := t.Read(ctx, t.allNodes()); err != nil {
		return err
	}
	inPool := func(r *gang.Record) bool { return r.Pool == t.Pool }
	return t.Gangs.Follow(inPool).Sweep(ctx, visit)
}

func (t *Term) allNodes() Changes {
	all := Changes{inventories: sets.New[string](), shards: sets.New[shard]()}
	for _, cluster := range t.Config.Clusters {
		if cluster.Pool != t.Pool {
			continue
		}
		all.inventories.Insert(cluster.Name)
		if cluster.Kubernetes == nil {
			continue // no other kind has occupants
		}
		for number := range nodes.Shards {
			all.shards.Insert(shard{cluster.Name, number})
		}
	}
	return all
}

// Read gives the owner the present state of all that has changed.
func (t *Term) Read(ctx context.Context, changes Changes) error {
	for cluster := range changes.inventories {
		if err := t.inventories.Read(ctx, cluster); err != nil {
			return err
		}
	}
	for s := range changes.shards {
		if err := t.readOccupants(ctx, s); err != nil {
			return err
		}
	}

	refs := make([]gang.Ref, len(changes.gangs))
	for i, change := range changes.gangs {
		refs[i] = change.Ref
	}
	return t.refresh(ctx, refs, func(i int) (gang.Record, error) { return t.readGang(ctx, changes.gangs[i]) })
}

func (t *Term) readOccupants(ctx context.Context, s shard) error {
	byNode, err := t.nodes.Occupants(ctx, s.cluster, s.number)
	if err != nil {
		return err
	}
	occupied := slices.Collect(maps.Keys(byNode))
	occupiedNowOrBefore := sets.New(occupied...).Insert(t.occupied[s]...)
	for _, node := range sets.List(occupiedNowOrBefore) {
		t.owner.SetOccupants(s.cluster, node, byNode[node])
	}
	t.occupied[s] = occupied
	return nil
}

func (t *Term) readGang(ctx context.Context, change gangChange) (gang.Record, error) {
	switch {
	case change.Kind.Final():
		return gang.Record{}, nil
	case change.inOrder:
		return t.Gangs.LiveAtLeast(ctx, change.Ref, change.Sequence)
	default:
		return t.Gangs.Live(ctx, change.Ref)
	}
}

// Apply gives each gang its inputs in order, several gangs at once, and gives the owner the records that result.
func (t *Term) Apply(ctx context.Context, commands ...gang.Command[gang.Input]) error {
	var refs []gang.Ref
	inputs := map[gang.Ref][]gang.Input{}
	for _, command := range commands {
		if inputs[command.Gang] == nil {
			refs = append(refs, command.Gang)
		}
		inputs[command.Gang] = append(inputs[command.Gang], command.Input)
	}
	return t.refresh(ctx, refs, func(i int) (gang.Record, error) { return t.applyInOrder(ctx, refs[i], inputs[refs[i]]) })
}

// Settle publishes any events that the gangs' last writers did not, and gives the owner the gangs' records.
func (t *Term) Settle(ctx context.Context, refs []gang.Ref) error {
	commands := make([]gang.Command[gang.Input], len(refs))
	for i, ref := range refs {
		commands[i] = gang.Command[gang.Input]{Gang: ref, Input: gang.NoChange{}}
	}
	return t.Apply(ctx, commands...)
}

func (t *Term) applyInOrder(ctx context.Context, ref gang.Ref, inputs []gang.Input) (r gang.Record, err error) {
	for _, input := range inputs {
		r, err = t.Gangs.Apply(ctx, ref, input)
		if err != nil {
			return r, err
		}
	}
	return r, nil
}

// refresh fetches the records concurrently, and gives them to the owner in order.
func (t *Term) refresh(ctx context.Context, refs []gang.Ref, fetch func(i int) (gang.Record, error)) error {
	records := make([]gang.Record, len(refs))
	var fetches errgroup.Group
	fetches.SetLimit(inFlight)
	for i := range refs {
		fetches.Go(func() (err error) {
			records[i], err = fetch(i)
			return err
		})
	}
	if err := fetches.Wait(); err != nil {
		return err
	}
	for i, ref := range refs {
		if err := t.setGang(ctx, ref, &records[i]); err != nil {
			return err
		}
	}
	return nil
}

func (t *Term) setGang(ctx context.Context, ref gang.Ref, r *gang.Record) error {
	t.gangCounts.Set(ref.ID, r)
	return t.owner.SetGang(ctx, ref, r)
}
