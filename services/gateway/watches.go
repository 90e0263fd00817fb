package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/wire"
)

const (
	// watchRetention is how long the position of a durable watch is kept after its last use.
	watchRetention     = 30 * 24 * time.Hour
	maxWatchesPerQueue = 32
)

// Watches are the positions of one queue's durable watches, by name.
type Watches map[string]Watch

// Watch is the position of a durable watch.
type Watch struct {
	// Filter is a digest of the subjects that are watched.
	Filter string `json:"filter"`
	// Handled is the stream sequence up to which the client has handled the matching events.
	Handled uint64    `json:"handled"`
	Used    time.Time `json:"used"`
}

// UpdateWatches drops a queue's expired watches, applies change to the rest, and stores the result.
// It calls change again if another writer came first. Nothing is written if change returns false.
func UpdateWatches(ctx context.Context, bucket *kv.Bucket, queue string, change func(Watches) bool) (Watches, error) {
	return kv.Update(ctx, bucket, "watches."+queue, watchRetention, func(stored *Watches) bool {
		if *stored == nil {
			*stored = Watches{}
		}
		maps.DeleteFunc(*stored, func(_ string, w Watch) bool { return time.Since(w.Used) > watchRetention })
		return change(*stored)
	})
}

// watchPosition returns the stream sequence after which a watch goes on. For a durable watch,
// it also stores how far the client has come.
func (g gateway) watchPosition(ctx context.Context, queue string, request wire.PositionRequest) (uint64, error) {
	var start uint64
	if !request.Replay {
		lastSeq, err := g.Bus.LastSeq(ctx, events.Stream)
		if err != nil {
			return 0, unavailable(err)
		}
		start = lastSeq
	}
	if request.Durable == "" {
		return start, nil
	}
	return g.advanceDurableWatch(ctx, queue, request, start)
}

// advanceDurableWatch moves a watch forward, never back, and returns its position. A new watch begins at start.
func (g gateway) advanceDurableWatch(ctx context.Context, queue string, request wire.PositionRequest, start uint64) (uint64, error) {
	if queue == gangs.AnyQueue {
		return 0, errors.New("a watch through the gateway needs a queue")
	}
	if !events.ValidName(request.Durable) || !events.ValidName(request.Filter) {
		return 0, errors.New("the durable watch's name or digest is not valid; " + events.NameRule)
	}
	var notAllowed error
	watches, err := UpdateWatches(ctx, g.watchBucket, queue, func(watches Watches) bool {
		notAllowed = watches.checkAllowed(queue, request)
		if notAllowed != nil {
			return false
		}
		position := start
		if stored, exists := watches[request.Durable]; exists {
			position = stored.Handled
		}
		watches[request.Durable] = Watch{Filter: request.Filter, Handled: max(position, request.Handled), Used: time.Now()}
		return true
	})
	if err != nil {
		return 0, unavailable(err)
	}
	if notAllowed != nil {
		return 0, notAllowed
	}
	return watches[request.Durable].Handled, nil
}

// checkAllowed returns an error if the request would change a watch's filter, or give the queue too many watches.
func (w Watches) checkAllowed(queue string, request wire.PositionRequest) error {
	stored, exists := w[request.Durable]
	if exists && stored.Filter != request.Filter {
		return fmt.Errorf("the durable watch %s has another filter; use that filter, or another name", request.Durable)
	}
	if !exists && len(w) >= maxWatchesPerQueue {
		names := strings.Join(slices.Sorted(maps.Keys(w)), ", ")
		return fmt.Errorf("queue %s has the limit of %d durable watches (%s); use one of those, or wait until one has been unused for %d days",
			queue, maxWatchesPerQueue, names, watchRetention/(24*time.Hour))
	}
	return nil
}
