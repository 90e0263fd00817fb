package store

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/internal/kv"
	"github.com/muster-scheduler/muster/internal/placement"
	"github.com/muster-scheduler/muster/internal/work"
)

// Inventory is a cluster's nodes, as last observed.
type Inventory struct {
	Nodes []placement.Node `json:"nodes"`
	At    time.Time        `json:"at"`
}

// Inventory is empty for a cluster that has never reported.
func (s *Store) Inventory(ctx context.Context, cluster string) (Inventory, error) {
	inventory, _, err := kv.Find[Inventory](ctx, s.control, "nodes."+cluster)
	return inventory, err
}

// SetNodes replaces a cluster's inventory and tells its pool's owner.
func (s *Store) SetNodes(ctx context.Context, pool, cluster string, nodes []placement.Node) error {
	_, err := kv.Update(ctx, s.control, "nodes."+cluster, 0, func(inventory *Inventory) bool {
		*inventory = Inventory{Nodes: nodes, At: time.Now().UTC()}
		return true
	})
	if err != nil {
		return err
	}
	return work.NodesChanged.Send(ctx, s.bus, pool, cluster)
}
