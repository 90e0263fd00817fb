package observe

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// roomReporter keeps the cluster's inventory and occupants current in the store.
type roomReporter struct {
	observedCluster
	store *nodes.Store
}

func (r *roomReporter) run(ctx context.Context) error {
	stale := newStaleRoom()
	loops, ctx := errgroup.WithContext(ctx)
	shared, isShared := r.cluster.(cluster.Shared)
	if isShared {
		stale.markAll() // before the first write
		rewriteAll := service.Every(time.Minute, func(context.Context) error {
			stale.markAll()
			return nil
		})
		loops.Go(func() error { return rewriteAll(ctx) })
	}
	if watcher, ok := r.cluster.(cluster.RoomWatcher); ok {
		loops.Go(func() error { return watcher.WatchRoom(ctx, stale.markInventory, stale.markOccupantsOf) })
	}
	writer := &roomWriter{roomReporter: r, shared: shared, stale: stale, inventory: r.store.Reporter(r.pool, r.name)}
	loops.Go(func() error { return writer.run(ctx) })
	return loops.Wait()
}

// roomWriter writes whatever has become stale. Only one goroutine uses it.
type roomWriter struct {
	*roomReporter
	// shared is nil unless the cluster is a [cluster.Shared].
	shared    cluster.Shared
	stale     *staleRoom
	inventory *nodes.Reporter

	strays straysByAttempt
	// strayPause is how long it is from the last search for strays to the next, which nextStraySearch signals.
	strayPause      time.Duration
	nextStraySearch <-chan time.Time
	// nextRefusalEnd is nil, and so never ready, while no refusal is in force.
	nextRefusalEnd <-chan time.Time
}

func (w *roomWriter) run(ctx context.Context) error {
	if err := w.searchForStrays(ctx); err != nil {
		return err
	}
	for {
		if err := w.writeStale(ctx); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.nextStraySearch:
			if err := w.searchForStrays(ctx); err != nil {
				return err
			}
		case <-w.nextRefusalEnd:
			w.stale.markInventory()
		case <-w.stale.marked:
			time.Sleep(batchDelay)
		}
	}
}

func (w *roomWriter) searchForStrays(ctx context.Context) error {
	found, err := findStrays(ctx, w.observedCluster)
	if err != nil {
		return err
	}
	w.stale.markInventory()
	if w.shared != nil { // its occupants include the strays
		for _, stray := range slices.Concat(w.strays.all(), found.all()) {
			w.stale.markOccupantsOf(stray.Node)
		}
	}
	w.strays = found
	w.strayPause = found.pauseAfter(w.strayPause)
	w.nextStraySearch = time.After(w.strayPause)
	return nil
}

// writeStale writes occupants before nodes, so that no node is ever seen as emptier than it is.
func (w *roomWriter) writeStale(ctx context.Context) error {
	inventoryIsStale, shards := w.stale.take()
	if len(shards) > 0 {
		if err := w.writeOccupants(ctx, shards); err != nil {
			return err
		}
	}
	if !inventoryIsStale {
		return nil
	}
	return w.writeInventory(ctx)
}

func (w *roomWriter) writeOccupants(ctx context.Context, shards sets.Set[int]) error {
	byShard := map[int]nodes.Occupants{}
	for shard := range shards {
		byShard[shard] = nodes.Occupants{}
	}
	inShards := func(node string) bool { return shards.Has(nodes.ShardOf(node)) }
	for node, occupants := range w.shared.Occupants(inShards, w.strays) {
		byShard[nodes.ShardOf(node)][node] = occupants
	}
	return w.store.SetOccupants(ctx, w.pool, w.name, byShard)
}

// writeInventory reports a node that has a stray as not ready, because no record books the stray's room.
// On a shared cluster, a stray that is left running counts as an occupant instead.
func (w *roomWriter) writeInventory(ctx context.Context) error {
	closed := sets.New[string]()
	for _, stray := range w.strays.all() {
		if stray.Stopping || w.shared == nil {
			closed.Insert(stray.Node)
		}
	}
	reported, err := w.cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	inventory := nodes.Inventory{Nodes: slices.Clone(reported)}
	for i := range inventory.Nodes {
		if closed.Has(inventory.Nodes[i].Name) {
			inventory.Nodes[i].Ready = false
		}
	}
	if w.shared != nil {
		inventory.Budgets = w.shared.Budgets()
	}
	w.nextRefusalEnd = firstRefusalEnd(reported)
	return w.inventory.Report(ctx, inventory)
}

func firstRefusalEnd(reported []model.Node) <-chan time.Time {
	var ends []time.Time
	for i := range reported {
		for _, refusal := range reported[i].Refusals {
			if !refusal.Over {
				ends = append(ends, refusal.Until.Time)
			}
		}
	}
	if len(ends) == 0 {
		return nil
	}
	return time.After(time.Until(slices.MinFunc(ends, time.Time.Compare)))
}
