package nodes

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Inventory is the slowly changing state of a cluster. It is stored as a snapshot and a [Delta],
// so that a change to one node of thousands does not rewrite them all.
type Inventory struct {
	Nodes   []model.Node   `json:"nodes"`
	Budgets []model.Budget `json:"budgets,omitempty"`
	// At is when the snapshot was written, and identifies it.
	At time.Time `json:"at"`
}

// Delta is a change to an inventory. Applying it twice is the same as applying it once.
type Delta struct {
	// Nodes are those that were added or changed.
	Nodes   []model.Node `json:"nodes,omitempty"`
	Removed []string     `json:"removed,omitempty"`
	// Budgets are all of the cluster's, changed or not.
	Budgets []model.Budget `json:"budgets,omitempty"`
}

// storedDelta has every change since a snapshot, so a reader needs only the newest delta.
// Writing another snapshot, by any process, makes it void.
type storedDelta struct {
	Delta
	// Snapshot is the At of the snapshot that the delta applies to.
	Snapshot time.Time `json:"snapshot"`
}

func (d storedDelta) appliesTo(snapshotAt time.Time) bool {
	return !d.Snapshot.IsZero() && d.Snapshot.Equal(snapshotAt)
}

func snapshotKey(cluster string) string { return "nodes." + cluster }

func deltaKey(cluster string) string { return "delta." + cluster }

// with returns a copy of the inventory with the delta applied. New nodes go last.
func (i Inventory) with(delta Delta) Inventory {
	unplaced := map[string]model.Node{}
	for _, node := range delta.Nodes {
		unplaced[node.Name] = node
	}
	removed := sets.New(delta.Removed...)
	next := Inventory{Budgets: delta.Budgets, At: i.At}
	for _, node := range i.Nodes {
		if changed, found := unplaced[node.Name]; found {
			node = changed
			delete(unplaced, node.Name)
		}
		if !removed.Has(node.Name) {
			next.Nodes = append(next.Nodes, node)
		}
	}
	for _, node := range delta.Nodes {
		if _, isNew := unplaced[node.Name]; isNew {
			next.Nodes = append(next.Nodes, node)
		}
	}
	return next
}

// Inventory returns a cluster's inventory, which is empty if the cluster has never reported one.
func (s *Store) Inventory(ctx context.Context, cluster string) (Inventory, error) {
	delta, _, err := kv.Find[storedDelta](ctx, s.control, deltaKey(cluster))
	if err != nil {
		return Inventory{}, err
	}
	inventory, _, err := s.snapshotWith(ctx, cluster, delta)
	return inventory, err
}

// snapshotWith reads the snapshot, and applies a delta that was read before it. In that order, a delta that
// does not apply is older than the snapshot, and nothing is missed. In the other order it could be newer.
func (s *Store) snapshotWith(ctx context.Context, cluster string, delta storedDelta) (Inventory, kv.Version, error) {
	snapshot, version, err := kv.Find[Inventory](ctx, s.control, snapshotKey(cluster))
	if err != nil {
		return Inventory{}, kv.Version{}, err
	}
	if delta.appliesTo(snapshot.At) {
		return snapshot.with(delta.Delta), version, nil
	}
	return snapshot, version, nil
}

// SetInventory replaces a cluster's inventory, and tells the owner of the cluster's pool.
func (s *Store) SetInventory(ctx context.Context, pool, cluster string, inventory Inventory) error {
	return s.Reporter(pool, cluster).Report(ctx, inventory)
}

// CloseNodes marks all of a cluster's nodes as not ready.
func (s *Store) CloseNodes(ctx context.Context, pool, cluster string) error {
	inventory, err := s.Inventory(ctx, cluster)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(inventory.Nodes, func(n model.Node) bool { return n.Ready }) {
		return nil
	}
	for i := range inventory.Nodes {
		inventory.Nodes[i].Ready = false
	}
	return s.SetInventory(ctx, pool, cluster, inventory)
}
