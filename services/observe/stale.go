package observe

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// staleRoom collects what has changed in a cluster's room since it was last written. It is a [cluster.RoomChanges].
type staleRoom struct {
	// marked is signalled after each change.
	marked chan struct{}

	mu    sync.Mutex
	parts staleParts
}

// staleParts says what must be written again.
type staleParts struct {
	// inventory stands for all nodes and the budgets.
	inventory bool
	nodes     sets.Set[string]
	budgets   bool
	// shards are those of occupants.
	shards sets.Set[int]
}

func noStaleParts() staleParts { return staleParts{nodes: sets.New[string](), shards: sets.New[int]()} }

func newStaleRoom() *staleRoom {
	return &staleRoom{marked: make(chan struct{}, 1), parts: noStaleParts()}
}

func (s *staleRoom) InventoryChanged() {
	s.mark(func() { s.parts.inventory = true })
}

func (s *staleRoom) NodeChanged(node string) {
	s.mark(func() { s.parts.nodes.Insert(node) })
}

func (s *staleRoom) BudgetsChanged() {
	s.mark(func() { s.parts.budgets = true })
}

func (s *staleRoom) OccupantsChanged(node string) {
	s.mark(func() { s.parts.shards.Insert(nodes.ShardOf(node)) })
}

func (s *staleRoom) markAll() {
	s.mark(func() {
		s.parts.inventory = true
		for shard := range nodes.Shards {
			s.parts.shards.Insert(shard)
		}
	})
}

func (s *staleRoom) mark(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	select {
	case s.marked <- struct{}{}:
	default: // it has been signalled already
	}
}

// take returns what is stale, and clears it.
func (s *staleRoom) take() staleParts {
	s.mu.Lock()
	defer s.mu.Unlock()
	parts := s.parts
	s.parts = noStaleParts()
	return parts
}
