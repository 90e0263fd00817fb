package observe

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/service"
	"github.com/muster-scheduler/muster/internal/store"
)

// stale is what has changed since it was last written.
type stale struct {
	mu        sync.Mutex
	inventory bool
	shards    []int
	wake      chan struct{}
}

func (s *stale) mark(inventory bool, shards ...int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inventory = s.inventory || inventory
	for _, shard := range shards {
		if !slices.Contains(s.shards, shard) {
			s.shards = append(s.shards, shard)
		}
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *stale) markAll() {
	for shard := range store.Shards {
		s.mark(true, shard)
	}
}

func (s *stale) take() (inventory bool, shards []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	inventory, shards, s.inventory, s.shards = s.inventory, s.shards, false, nil
	return inventory, shards
}

// reportRoom keeps the inventory and the occupants current.
func (o *observer) reportRoom(ctx context.Context) error {
	changes := &stale{wake: make(chan struct{}, 1)}
	loops, ctx := errgroup.WithContext(ctx)
	if o.shared != nil {
		changes.markAll() // before the first write
		loops.Go(func() error {
			return service.Every(time.Minute, func(context.Context) error { changes.markAll(); return nil })(ctx)
		})
	}
	if changing, ok := o.cluster.(cluster.Changing); ok {
		loops.Go(func() error {
			return changing.WatchRoom(ctx, func() { changes.mark(true) }, func(node string) { changes.mark(false, store.ShardOf(node)) })
		})
	}
	loops.Go(func() error { return o.writeRoom(ctx, changes) })
	return loops.Wait()
}

// writeRoom writes occupants before nodes, so that no node is ever seen as emptier
// than it is. A node with a stray on it stays closed until that is gone, because no
// record books the stray's room.
func (o *observer) writeRoom(ctx context.Context, changes *stale) error {
	var closed map[string]bool
	var strayHunt <-chan time.Time
	reporter := o.Store.Reporter(o.settings.Pool, o.settings.Name)
	for {
		inventory, shards := changes.take()
		if strayHunt == nil {
			strays, err := cluster.Strays(ctx, o.cluster, o.Store.Live)
			if err != nil {
				return err
			}
			inventory, closed, strayHunt = true, map[string]bool{}, time.After(time.Minute)
			for _, members := range strays {
				strayHunt = time.After(time.Second / 4)
				for _, m := range members {
					closed[m.Node] = true
				}
			}
		}
		if err := o.writeOccupants(ctx, shards); err != nil {
			return err
		}
		if inventory {
			if err := o.writeInventory(ctx, reporter, closed); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-strayHunt:
			strayHunt = nil
		case <-changes.wake:
			time.Sleep(gather)
		}
	}
}

func (o *observer) writeOccupants(ctx context.Context, shards []int) error {
	if len(shards) == 0 {
		return nil
	}
	byShard := map[int]store.Occupants{}
	for _, shard := range shards {
		byShard[shard] = store.Occupants{}
	}
	for node, occupants := range o.shared.Occupants(func(node string) bool { return byShard[store.ShardOf(node)] != nil }) {
		byShard[store.ShardOf(node)][node] = occupants
	}
	return o.Store.SetOccupants(ctx, o.settings.Pool, o.settings.Name, byShard)
}

func (o *observer) writeInventory(ctx context.Context, reporter *store.Reporter, closed map[string]bool) error {
	nodes, err := o.cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	inventory := store.Inventory{Nodes: slices.Clone(nodes)}
	for i := range inventory.Nodes {
		n := &inventory.Nodes[i]
		n.Ready = n.Ready && !closed[n.Name]
	}
	if o.shared != nil {
		inventory.Budgets = o.shared.Budgets()
	}
	return reporter.Report(ctx, inventory)
}
