// Package nodes stores what clusters have: their nodes, the occupants of those, and Slurm's notes on them.
package nodes

import (
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Store is safe for concurrent use, by any number of processes.
type Store struct {
	bus     *bus.Bus
	control *kv.Bucket
}

// New returns the store that lives in the control bucket.
func New(b *bus.Bus, control *kv.Bucket) *Store { return &Store{bus: b, control: control} }

// Inventory is what changes slowly in a cluster, as last observed.
type Inventory struct {
	Nodes   []model.Node   `json:"nodes"`
	Budgets []model.Budget `json:"budgets,omitempty"`
	At      time.Time      `json:"at"`
}

// Inventory is empty for a cluster that has never reported.
func (s *Store) Inventory(ctx context.Context, cluster string) (Inventory, error) {
	inventory, _, err := kv.Find[Inventory](ctx, s.control, "nodes."+cluster)
	return inventory, err
}

// SetInventory replaces a cluster's inventory and tells its pool's owner.
func (s *Store) SetInventory(ctx context.Context, pool, cluster string, inventory Inventory) error {
	return s.Reporter(pool, cluster).Report(ctx, inventory)
}

// Reporter keeps one cluster's inventory up to date. It is not for concurrent use.
type Reporter struct {
	store         *Store
	pool, cluster string
	last          *Inventory
	version       kv.Version
}

// Reporter returns one whose first report is always written, since an earlier writer may have died before telling the pool's owner.
func (s *Store) Reporter(pool, cluster string) *Reporter {
	return &Reporter{store: s, pool: pool, cluster: cluster}
}

// Report is [Store.SetInventory], unless the store still has this inventory from the last call.
func (r *Reporter) Report(ctx context.Context, inventory Inventory) error {
	key, same := "nodes."+r.cluster, equality.Semantic.DeepEqual
	for inventory.At = time.Now().UTC(); ; {
		version, err := r.store.control.Version(ctx, key)
		if err != nil || r.last != nil && version == r.version && same(r.last.Nodes, inventory.Nodes) && same(r.last.Budgets, inventory.Budgets) {
			return err
		}
		r.last = nil
		r.version, err = r.store.control.Put(ctx, key, inventory, version, 0)
		if errors.Is(err, kv.ErrConflict) {
			continue
		} else if err == nil {
			err = Changes.Send(ctx, r.store.bus, r.pool, Change{Cluster: r.cluster})
		}
		if err == nil {
			r.last = &inventory
		}
		return err
	}
}

// CloseNodes marks all of a cluster's nodes as not ready.
func (s *Store) CloseNodes(ctx context.Context, pool, cluster string) error {
	inventory, err := s.Inventory(ctx, cluster)
	if err != nil || !slices.ContainsFunc(inventory.Nodes, func(n model.Node) bool { return n.Ready }) {
		return err
	}
	for i := range inventory.Nodes {
		inventory.Nodes[i].Ready = false
	}
	return s.SetInventory(ctx, pool, cluster, inventory)
}

// Shards is how many values a cluster's occupants are spread over. They change
// with each Pod of another scheduler, which must not cost a write of them all.
const Shards = 64

// ShardOf is the shard that has a node's occupants.
func ShardOf(node string) int { return int(crc32.ChecksumIEEE([]byte(node)) % Shards) }

// Occupants are a shard's, by node.
type Occupants map[string][]model.Occupant

func occupantsKey(cluster string, shard int) string {
	return "occupants." + cluster + "." + strconv.Itoa(shard)
}

// Occupants reads one shard.
func (s *Store) Occupants(ctx context.Context, cluster string, shard int) (Occupants, error) {
	occupants, _, err := kv.Find[Occupants](ctx, s.control, occupantsKey(cluster, shard))
	return occupants, err
}

// SetOccupants replaces shards, and tells the pool's owner even if they were so
// already, since the last writer may have died before it could.
func (s *Store) SetOccupants(ctx context.Context, pool, cluster string, shards map[int]Occupants) error {
	change := Change{Cluster: cluster}
	for shard, occupants := range shards {
		if _, err := kv.Update(ctx, s.control, occupantsKey(cluster, shard), 0, func(stored *Occupants) bool {
			same := equality.Semantic.DeepEqual(*stored, occupants)
			*stored = occupants
			return !same
		}); err != nil {
			return err
		}
		change.Shards = append(change.Shards, shard)
	}
	return Changes.Send(ctx, s.bus, pool, change)
}
