package gateway

import (
	"context"
	"maps"
	"time"

	"github.com/muster-scheduler/muster/internal/state/kv"
)

// watchRetention is how long a position is kept after its last use.
const watchRetention = 30 * 24 * time.Hour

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
func UpdateWatches(ctx context.Context, bucket *kv.Bucket, queue string, change func(Watches) bool) (Watches, error) {
	return kv.Update(ctx, bucket, "watches."+queue, watchRetention, func(stored *Watches) bool {
		if *stored == nil {
			*stored = Watches{}
		}
		maps.DeleteFunc(*stored, func(_ string, w Watch) bool { return time.Since(w.Used) > watchRetention })
		return change(*stored)
	})
}
