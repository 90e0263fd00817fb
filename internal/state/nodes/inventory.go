package nodes

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Inventory is the slowly changing state of a cluster, as it was last observed.
type Inventory struct {
	Nodes   []model.Node   `json:"nodes"`
	Budgets []model.Budget `json:"budgets,omitempty"`
	At      time.Time      `json:"at"`
}

// hasSameContent ignores the time of observation.
func (i Inventory) hasSameContent(other Inventory) bool {
	return equality.Semantic.DeepEqual(i.Nodes, other.Nodes) && equality.Semantic.DeepEqual(i.Budgets, other.Budgets)
}

func inventoryKey(cluster string) string { return "nodes." + cluster }

// Inventory returns a cluster's inventory, which is empty if the cluster has never reported one.
func (s *Store) Inventory(ctx context.Context, cluster string) (Inventory, error) {
	inventory, _, err := kv.Find[Inventory](ctx, s.control, inventoryKey(cluster))
	return inventory, err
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

// Reporter keeps one cluster's inventory up to date, and skips writes that would change nothing.
// It is not safe for concurrent use.
type Reporter struct {
	store         *Store
	pool, cluster string
	// reported is the last inventory that was both stored and announced to the pool's owner, or nil. It has the given version.
	reported *Inventory
	version  kv.Version
}

// Reporter returns a new reporter. Its first report is always written, because
// an earlier writer may have died before it told the pool's owner.
func (s *Store) Reporter(pool, cluster string) *Reporter {
	return &Reporter{store: s, pool: pool, cluster: cluster}
}

// Report is [Store.SetInventory], but does nothing if the store still has the same inventory from the previous call.
func (r *Reporter) Report(ctx context.Context, inventory Inventory) error {
	inventory.At = time.Now().UTC()
	for {
		err := r.tryReport(ctx, inventory)
		if !errors.Is(err, kv.ErrConflict) {
			return err
		}
	}
}

func (r *Reporter) tryReport(ctx context.Context, inventory Inventory) error {
	key := inventoryKey(r.cluster)
	version, err := r.store.control.Version(ctx, key)
	if err != nil {
		return err
	}
	storeHasLastReport := r.reported != nil && version == r.version
	if storeHasLastReport && r.reported.hasSameContent(inventory) {
		return nil
	}

	r.reported = nil
	r.version, err = r.store.control.Put(ctx, key, inventory, version, 0)
	if err != nil {
		return err
	}
	if err := Changes.Send(ctx, r.store.bus, r.pool, Change{Cluster: r.cluster}); err != nil {
		return err
	}
	r.reported = &inventory
	return nil
}
