package observe

import (
	"context"
	"maps"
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
	watcher, isWatched := r.cluster.(cluster.RoomWatcher)
	if isWatched {
		loops.Go(func() error { return watcher.WatchRoom(ctx, stale) })
	}
	writer := &roomWriter{
		roomReporter: r,
		shared:       shared,
		watcher:      watcher,
		stale:        stale,
		inventory:    r.store.Reporter(r.pool, r.name),
		refusalEnds:  map[string]time.Time{},
	}
	loops.Go(func() error { return writer.run(ctx) })
	return loops.Wait()
}

// roomWriter writes whatever has become stale. Only one goroutine uses it.
type roomWriter struct {
	*roomReporter
	// shared is nil unless the cluster is a [cluster.Shared].
	shared cluster.Shared
	// watcher is nil unless the cluster is a [cluster.RoomWatcher], and only such a cluster has single nodes go stale.
	watcher   cluster.RoomWatcher
	stale     *staleRoom
	inventory *nodes.Reporter

	strays straysByAttempt
	// strayPause is how long it is from the last search for strays to the next, which nextStraySearch signals.
	strayPause      time.Duration
	nextStraySearch <-chan time.Time
	// refusalEnds has, by node, when the first of its refusals that are in force ends.
	refusalEnds map[string]time.Time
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
		case <-w.nextRefusalEnd():
			w.markEndedRefusals()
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
	w.stale.InventoryChanged()
	if w.shared != nil { // its occupants include the strays
		for _, stray := range slices.Concat(w.strays.all(), found.all()) {
			w.stale.OccupantsChanged(stray.Node)
		}
	}
	w.strays = found
	w.strayPause = found.pauseAfter(w.strayPause)
	w.nextStraySearch = time.After(w.strayPause)
	return nil
}

// writeStale writes occupants before nodes, so that no node is ever seen as emptier than it is.
func (w *roomWriter) writeStale(ctx context.Context) error {
	stale := w.stale.take()
	if len(stale.shards) > 0 {
		if err := w.writeOccupants(ctx, stale.shards); err != nil {
			return err
		}
	}
	switch {
	case stale.inventory:
		return w.writeInventory(ctx)
	case len(stale.nodes) > 0 || stale.budgets:
		return w.writeChange(ctx, stale.nodes)
	default:
		return nil
	}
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

func (w *roomWriter) writeInventory(ctx context.Context) error {
	all, err := w.cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	clear(w.refusalEnds)
	w.noteRefusalEnds(all)
	return w.inventory.Report(ctx, nodes.Inventory{Nodes: w.withStraysClosed(all), Budgets: w.budgets()})
}

// writeChange writes the named nodes, and the budgets.
func (w *roomWriter) writeChange(ctx context.Context, names sets.Set[string]) error {
	found, err := w.watcher.NodesNamed(ctx, names.UnsortedList())
	if err != nil {
		return err
	}
	for name := range names {
		delete(w.refusalEnds, name)
	}
	w.noteRefusalEnds(found)
	removed := names.Clone()
	for i := range found {
		removed.Delete(found[i].Name)
	}
	change := nodes.Delta{Nodes: w.withStraysClosed(found), Removed: removed.UnsortedList(), Budgets: w.budgets()}
	return w.inventory.ReportChange(ctx, change)
}

func (w *roomWriter) budgets() []model.Budget {
	if w.shared == nil {
		return nil
	}
	return w.shared.Budgets()
}

// withStraysClosed returns a copy in which a node that has a stray is not ready, because no record books the stray's room.
// On a shared cluster, a stray that is left running counts as an occupant instead.
func (w *roomWriter) withStraysClosed(reported []model.Node) []model.Node {
	closed := sets.New[string]()
	for _, stray := range w.strays.all() {
		if stray.Stopping || w.shared == nil {
			closed.Insert(stray.Node)
		}
	}
	list := slices.Clone(reported)
	for i := range list {
		if closed.Has(list[i].Name) {
			list[i].Ready = false
		}
	}
	return list
}

func (w *roomWriter) noteRefusalEnds(reported []model.Node) {
	for i := range reported {
		var ends []time.Time
		for _, refusal := range reported[i].Refusals {
			if !refusal.Over {
				ends = append(ends, refusal.Until.Time)
			}
		}
		if len(ends) > 0 {
			w.refusalEnds[reported[i].Name] = slices.MinFunc(ends, time.Time.Compare)
		}
	}
}

// nextRefusalEnd returns nil, which is never ready, while no refusal is in force.
func (w *roomWriter) nextRefusalEnd() <-chan time.Time {
	if len(w.refusalEnds) == 0 {
		return nil
	}
	ends := slices.Collect(maps.Values(w.refusalEnds))
	return time.After(time.Until(slices.MinFunc(ends, time.Time.Compare)))
}

func (w *roomWriter) markEndedRefusals() {
	for node, end := range w.refusalEnds {
		if !end.After(time.Now()) {
			w.stale.NodeChanged(node)
		}
	}
}
