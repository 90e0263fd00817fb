package observe

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/nodes"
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
	for shard := range nodes.Shards {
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
	if changing, ok := o.cluster.(cluster.RoomWatcher); ok {
		loops.Go(func() error {
			return changing.WatchRoom(ctx, func() { changes.mark(true) }, func(node string) { changes.mark(false, nodes.ShardOf(node)) })
		})
	}
	loops.Go(func() error { return o.writeRoom(ctx, changes) })
	return loops.Wait()
}

// Strays are looked for again soon while there are any, since most are about to be stopped or taken in.
const (
	strayPause    = time.Second / 4
	maxStrayPause = time.Minute
)

// writeRoom writes occupants before nodes, so that no node is ever seen as emptier than it is.
func (o *observer) writeRoom(ctx context.Context, changes *stale) error {
	var strays map[cluster.Attempt][]cluster.Handle
	var strayHunt, refusalEnds <-chan time.Time
	var pause time.Duration
	reporter := o.nodeStore.Reporter(o.settings.Pool, o.settings.Name)
	for {
		if strayHunt == nil {
			found, err := cluster.Strays(ctx, o.cluster, o.Gangs.Known)
			if err != nil {
				return err
			}
			changes.mark(true, o.shardsOf(strays, found)...)
			strays, pause = found, pauseFor(found, pause)
			strayHunt = time.After(pause)
		}
		inventory, shards := changes.take()
		if err := o.writeOccupants(ctx, shards, strays); err != nil {
			return err
		}
		if inventory {
			list, err := o.writeInventory(ctx, reporter, strays)
			if err != nil {
				return err
			}
			refusalEnds = firstRefusalEnd(list)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-strayHunt:
			strayHunt = nil
		case <-refusalEnds:
			changes.mark(true)
		case <-changes.wake:
			time.Sleep(gather)
		}
	}
}

// pauseFor grows while the only strays are ones that are left running, which may be for weeks.
func pauseFor(strays map[cluster.Attempt][]cluster.Handle, last time.Duration) time.Duration {
	if len(strays) == 0 {
		return maxStrayPause
	}
	for _, members := range strays {
		if slices.ContainsFunc(members, func(m cluster.Handle) bool { return m.Stopping }) {
			return strayPause
		}
	}
	return min(max(last+last/2, strayPause), maxStrayPause)
}

// shardsOf are those whose occupants include the strays.
func (o *observer) shardsOf(lists ...map[cluster.Attempt][]cluster.Handle) (shards []int) {
	if o.shared == nil {
		return nil
	}
	for _, strays := range lists {
		for _, members := range strays {
			for _, m := range members {
				shards = append(shards, nodes.ShardOf(m.Node))
			}
		}
	}
	return shards
}

// firstRefusalEnd is nil, and so never ready, if no refusal is in force.
func firstRefusalEnd(list []model.Node) <-chan time.Time {
	var ends []time.Time
	for i := range list {
		for _, refusal := range list[i].Refusals {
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

func (o *observer) writeOccupants(ctx context.Context, shards []int, strays map[cluster.Attempt][]cluster.Handle) error {
	if len(shards) == 0 {
		return nil
	}
	byShard := map[int]nodes.Occupants{}
	for _, shard := range shards {
		byShard[shard] = nodes.Occupants{}
	}
	for node, occupants := range o.shared.Occupants(func(node string) bool { return byShard[nodes.ShardOf(node)] != nil }, strays) {
		byShard[nodes.ShardOf(node)][node] = occupants
	}
	return o.nodeStore.SetOccupants(ctx, o.settings.Pool, o.settings.Name, byShard)
}

// writeInventory closes a node that has a stray, because no record books the stray's room.
// A shared cluster counts those that are left running as occupants instead.
func (o *observer) writeInventory(ctx context.Context, reporter *nodes.Reporter, strays map[cluster.Attempt][]cluster.Handle) ([]model.Node, error) {
	closed := map[string]bool{}
	for _, members := range strays {
		for _, m := range members {
			closed[m.Node] = closed[m.Node] || m.Stopping || o.shared == nil
		}
	}
	list, err := o.cluster.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	inventory := nodes.Inventory{Nodes: slices.Clone(list)}
	for i := range inventory.Nodes {
		n := &inventory.Nodes[i]
		n.Ready = n.Ready && !closed[n.Name]
	}
	if o.shared != nil {
		inventory.Budgets = o.shared.Budgets()
	}
	return list, reporter.Report(ctx, inventory)
}
