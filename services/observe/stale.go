package observe

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// staleRoom says which parts of a cluster's room have changed since they were last written.
// It is safe for concurrent use.
type staleRoom struct {
	// marked is signalled after each change.
	marked chan struct{}

	mu        sync.Mutex
	inventory bool
	shards    sets.Set[int]
}

func newStaleRoom() *staleRoom {
	return &staleRoom{marked: make(chan struct{}, 1), shards: sets.New[int]()}
}

func (s *staleRoom) markInventory() {
	s.mark(func() { s.inventory = true })
}

func (s *staleRoom) markOccupantsOf(node string) {
	s.mark(func() { s.shards.Insert(nodes.ShardOf(node)) })
}

func (s *staleRoom) markAll() {
	s.mark(func() {
		s.inventory = true
		for shard := range nodes.Shards {
			s.shards.Insert(shard)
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
func (s *staleRoom) take() (inventory bool, shards sets.Set[int]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	inventory, shards = s.inventory, s.shards
	s.inventory = false
	s.shards = sets.New[int]()
	return inventory, shards
}
