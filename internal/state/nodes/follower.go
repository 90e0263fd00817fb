package nodes

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Copy is a reader's own copy of the clusters' inventories. It may be told of a change that it already has.
type Copy interface {
	// SetNodes replaces all of a cluster's nodes.
	SetNodes(cluster string, nodes []model.Node)
	// SetNode adds or changes one node.
	SetNode(cluster string, node model.Node)
	// RemoveNode does nothing if there is no such node.
	RemoveNode(cluster, name string)
	// SetBudgets replaces all of a cluster's budgets.
	SetBudgets(cluster string, budgets []model.Budget)
}

// Follower keeps a [Copy] up to date. It is not safe for concurrent use.
type Follower struct {
	store *Store
	copy  Copy
	// read has what the copy was last given, by cluster.
	read map[string]position
	// connection is the bus's count of reconnects at the last read.
	connection uint64
}

type position struct {
	snapshot, delta kv.Version
	snapshotAt      time.Time
}

// Follow returns a follower for a copy that is empty.
func (s *Store) Follow(c Copy) *Follower {
	return &Follower{store: s, copy: c, read: map[string]position{}}
}

// Read gives the copy whatever has changed in a cluster. It reads all the nodes only if there is a new snapshot.
func (f *Follower) Read(ctx context.Context, cluster string) error {
	if connection := f.store.bus.Reconnects(); connection != f.connection {
		clear(f.read) // a server that has lost its last writes gives their versions out again
		f.connection = connection
	}
	delta, deltaVersion, err := kv.Find[storedDelta](ctx, f.store.control, deltaKey(cluster))
	if err != nil {
		return err
	}
	snapshotVersion, err := f.store.control.Version(ctx, snapshotKey(cluster))
	if err != nil {
		return err
	}
	read := f.read[cluster]
	switch {
	case snapshotVersion != read.snapshot:
		inventory, version, err := f.store.snapshotWith(ctx, cluster, delta)
		if err != nil {
			return err
		}
		f.copy.SetNodes(cluster, inventory.Nodes)
		f.copy.SetBudgets(cluster, inventory.Budgets)
		read.snapshot, read.snapshotAt = version, inventory.At
	case deltaVersion != read.delta && delta.appliesTo(read.snapshotAt):
		f.apply(cluster, delta.Delta)
	}
	read.delta = deltaVersion
	f.read[cluster] = read
	return nil
}

func (f *Follower) apply(cluster string, delta Delta) {
	for _, node := range delta.Nodes {
		f.copy.SetNode(cluster, node)
	}
	for _, name := range delta.Removed {
		f.copy.RemoveNode(cluster, name)
	}
	f.copy.SetBudgets(cluster, delta.Budgets)
}
