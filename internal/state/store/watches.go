package store

import (
	"context"
	"maps"
	"time"

	"github.com/muster-scheduler/muster/internal/state/kv"
)

// WatchRetention is how long a position is kept after its last use.
const WatchRetention = 30 * 24 * time.Hour

// Watches are the positions of a tenant's durable watches, by name.
type Watches map[string]Watch

// Watch has handled the events that match its filter, up to a sequence of the stream.
type Watch struct {
	Filter  string    `json:"filter"`
	Handled uint64    `json:"handled"`
	Used    time.Time `json:"used"`
}

// UpdateWatches applies change to a queue's positions until the write wins.
// Nothing is written if change returns false.
func (s *Store) UpdateWatches(ctx context.Context, queue string, change func(Watches) bool) (Watches, error) {
	return kv.Update(ctx, s.intake, "watches."+queue, WatchRetention, func(stored *Watches) bool {
		if *stored == nil {
			*stored = Watches{}
		}
		maps.DeleteFunc(*stored, func(_ string, w Watch) bool { return time.Since(w.Used) > WatchRetention })
		return change(*stored)
	})
}
