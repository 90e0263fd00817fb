package pool

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// Changes says which of a pool's gangs and nodes must be read again. The zero value is empty.
type Changes struct {
	// gangs are in the order of their last events.
	gangs []gangChange
	// inventories has the names of clusters.
	inventories sets.Set[string]
	shards      sets.Set[shard]
}

// gangChange is a gang's last event. It is only a reason to read the record, so repeats do no harm.
type gangChange struct {
	service.GangEvent
	// inOrder is false if a redelivery may have put an earlier event last.
	inOrder bool
}

// shard is one shard of a cluster's occupants.
type shard struct {
	cluster string
	number  int
}

// Add merges later changes into c.
func (c *Changes) Add(later Changes) {
	changedAgain := sets.New[gang.Ref]()
	for _, change := range later.gangs {
		changedAgain.Insert(change.Ref)
	}
	c.gangs = slices.DeleteFunc(c.gangs, func(change gangChange) bool { return changedAgain.Has(change.Ref) })
	c.gangs = append(c.gangs, later.gangs...)
	c.inventories = c.inventories.Union(later.inventories)
	c.shards = c.shards.Union(later.shards)
}

// gangChanges keeps each gang's last event. The earlier ones are not even decoded.
func gangChanges(pool string, messages []bus.Message) (Changes, error) {
	var changes Changes
	inOrder := !slices.ContainsFunc(messages, func(m bus.Message) bool { return m.Redelivered })
	seen := sets.New[string]()
	for _, m := range slices.Backward(messages) {
		id := m.Token(-2)
		if seen.Has(id) {
			continue
		}
		seen.Insert(id)
		e, err := service.ReadEvent(m)
		if err != nil {
			return Changes{}, err
		}
		if e.Pool == pool {
			changes.gangs = append(changes.gangs, gangChange{GangEvent: e, inOrder: inOrder})
		}
	}
	slices.Reverse(changes.gangs)
	return changes, nil
}

// nodeChanges leaves out any cluster that is no longer one of the pool's.
func nodeChanges(clusters []string, messages []bus.Message) (Changes, error) {
	changes := Changes{inventories: sets.New[string](), shards: sets.New[shard]()}
	for _, m := range messages {
		change, err := nodes.Changes.Decode(m)
		if err != nil {
			return Changes{}, err
		}
		if !slices.Contains(clusters, change.Cluster) {
			continue
		}
		if len(change.Shards) == 0 {
			changes.inventories.Insert(change.Cluster)
		}
		for _, number := range change.Shards {
			changes.shards.Insert(shard{change.Cluster, number})
		}
	}
	return changes, nil
}
