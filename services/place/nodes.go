package place

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/store"
)

// shard is one shard of a cluster's occupants, or its inventory.
type shard struct {
	cluster string
	number  int
}

const inventory = -1

// loadNodes reads all that is known of the pool's clusters.
func (o *owner) loadNodes(ctx context.Context) error {
	all := map[shard]bool{}
	for _, cluster := range o.Config.Clusters {
		for number := inventory; cluster.Pool == o.pool && number < store.Shards; number++ {
			if number == inventory || cluster.Kubernetes != nil {
				all[shard{cluster.Name, number}] = true
			}
		}
	}
	return o.read(ctx, all)
}

func (o *owner) nodesChanged(ctx context.Context, messages []bus.Message) error {
	changed, clusters := map[shard]bool{}, o.Config.ClustersIn(o.pool)
	for _, m := range messages {
		change, err := work.NodesChanged.Decode(m)
		if err != nil {
			return err
		}
		if !slices.Contains(clusters, change.Cluster) {
			continue
		} else if len(change.Shards) == 0 {
			change.Shards = []int{inventory}
		}
		for _, number := range change.Shards {
			changed[shard{change.Cluster, number}] = true
		}
	}
	// Owners share this consumer, so a deposed one must not acknowledge what its successor needs to see.
	return o.round(ctx, func(ctx context.Context) error { return errors.Join(o.read(ctx, changed), o.fence.Check(ctx)) })
}

func (o *owner) read(ctx context.Context, shards map[shard]bool) error {
	for s := range shards {
		if s.number == inventory {
			stored, err := o.Store.Inventory(ctx, s.cluster)
			if err != nil {
				return err
			}
			o.engine.SetNodes(s.cluster, stored.Nodes)
			o.engine.SetBudgets(s.cluster, stored.Budgets)
			continue
		}
		byNode, err := o.Store.Occupants(ctx, s.cluster, s.number)
		if err != nil {
			return err
		}
		now := slices.Sorted(maps.Keys(byNode))
		for _, node := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(now, o.occupied[s])))) {
			o.engine.SetOccupants(s.cluster, node, byNode[node])
		}
		o.occupied[s] = now
	}
	return nil
}
