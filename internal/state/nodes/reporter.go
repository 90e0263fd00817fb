package nodes

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// maxDeltaNodes is the most nodes that a stored delta names. Each change writes the
// whole delta again, so beyond this a new snapshot is written instead.
const maxDeltaNodes = 128

var errNoReport = errors.New("a change was reported before the whole inventory")

// Reporter keeps one cluster's inventory up to date, and skips writes that would change nothing.
// It is not safe for concurrent use, and must not be used again after an error.
type Reporter struct {
	store         *Store
	pool, cluster string

	// snapshot is the last that this reporter wrote, with the given version.
	snapshot Inventory
	version  kv.Version
	// nodes, by name, and budgets are as they were last reported. nodes is nil before the first report.
	nodes   map[string]model.Node
	budgets []model.Budget
	// changed names the nodes that have been added, changed or removed since the snapshot.
	// A node stays in it even if it changes back, since a reader may have seen the change.
	changed sets.Set[string]
	// hasDelta is true if a delta has been written since the snapshot.
	hasDelta bool
}

// Reporter returns a new reporter. Its first report is always written, because
// an earlier writer may have died before it told the pool's owner.
func (s *Store) Reporter(pool, cluster string) *Reporter {
	return &Reporter{store: s, pool: pool, cluster: cluster}
}

// Report writes the inventory as a snapshot, unless the store has just that from the previous call.
func (r *Reporter) Report(ctx context.Context, inventory Inventory) error {
	isOurs, err := r.snapshotIsOurs(ctx)
	if err != nil {
		return err
	}
	if isOurs && !r.hasDelta && equal(r.snapshot.Nodes, inventory.Nodes) && equal(r.snapshot.Budgets, inventory.Budgets) {
		return nil
	}
	return r.writeSnapshot(ctx, inventory)
}

// ReportChange applies a change to the inventory that was given to [Reporter.Report].
func (r *Reporter) ReportChange(ctx context.Context, change Delta) error {
	if r.nodes == nil {
		return errNoReport
	}
	differs := r.remember(change)
	if !differs {
		return nil
	}
	for {
		err := r.tryWriteChanges(ctx)
		if !errors.Is(err, kv.ErrConflict) {
			return err
		}
	}
}

// remember applies a change in memory, and reports whether that made a difference.
func (r *Reporter) remember(change Delta) bool {
	differs := !equal(r.budgets, change.Budgets)
	r.budgets = change.Budgets
	for _, node := range change.Nodes {
		if old, known := r.nodes[node.Name]; !known || !equal(old, node) {
			r.nodes[node.Name] = node
			r.changed.Insert(node.Name)
			differs = true
		}
	}
	for _, name := range change.Removed {
		if _, known := r.nodes[name]; known {
			delete(r.nodes, name)
			r.changed.Insert(name)
			differs = true
		}
	}
	return differs
}

func (r *Reporter) deltaSinceSnapshot() Delta {
	delta := Delta{Budgets: r.budgets}
	for _, name := range sets.List(r.changed) {
		if node, exists := r.nodes[name]; exists {
			delta.Nodes = append(delta.Nodes, node)
		} else {
			delta.Removed = append(delta.Removed, name)
		}
	}
	return delta
}

// tryWriteChanges reads the delta's version before it checks the snapshot. So a reporter
// that has been replaced cannot put a void delta in the place of its successor's.
func (r *Reporter) tryWriteChanges(ctx context.Context) error {
	key := deltaKey(r.cluster)
	version, err := r.store.control.Version(ctx, key)
	if err != nil {
		return err
	}
	isOurs, err := r.snapshotIsOurs(ctx)
	if err != nil {
		return err
	}
	delta := r.deltaSinceSnapshot()
	if !isOurs || len(r.changed) > maxDeltaNodes {
		return r.writeSnapshot(ctx, r.snapshot.with(delta))
	}
	_, err = r.store.control.Put(ctx, key, storedDelta{Delta: delta, Snapshot: r.snapshot.At}, version, 0)
	if err != nil {
		return err
	}
	r.hasDelta = true
	return r.tellOwner(ctx)
}

// snapshotIsOurs is false before the first report, and once another writer has replaced the snapshot.
func (r *Reporter) snapshotIsOurs(ctx context.Context) (bool, error) {
	version, err := r.store.control.Version(ctx, snapshotKey(r.cluster))
	return r.nodes != nil && version == r.version, err
}

func (r *Reporter) writeSnapshot(ctx context.Context, inventory Inventory) error {
	inventory.At = time.Now().UTC()
	version, err := r.overwrite(ctx, snapshotKey(r.cluster), inventory)
	if err != nil {
		return err
	}
	r.snapshot, r.version = inventory, version
	r.nodes = make(map[string]model.Node, len(inventory.Nodes))
	for _, node := range inventory.Nodes {
		r.nodes[node.Name] = node
	}
	r.budgets = inventory.Budgets
	r.changed = sets.New[string]()
	r.hasDelta = false
	return r.tellOwner(ctx)
}

// overwrite writes a value whatever the key holds, and without the cost of reading that.
func (r *Reporter) overwrite(ctx context.Context, key string, value any) (kv.Version, error) {
	for {
		old, err := r.store.control.Version(ctx, key)
		if err != nil {
			return kv.Version{}, err
		}
		version, err := r.store.control.Put(ctx, key, value, old, 0)
		if !errors.Is(err, kv.ErrConflict) {
			return version, err
		}
	}
}

func (r *Reporter) tellOwner(ctx context.Context) error {
	return Changes.Send(ctx, r.store.bus, r.pool, Change{Cluster: r.cluster})
}

func equal[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }
