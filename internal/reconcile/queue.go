// Package reconcile keeps things that are to be looked at again.
package reconcile

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// Queue makes one of the hints for a thing that come before the look,
// and no thing is looked at twice at once.
type Queue[T comparable] struct {
	workqueue.TypedRateLimitingInterface[T]
}

// New returns a queue that takes hints until ctx ends.
func New[T comparable](ctx context.Context) Queue[T] {
	h := Queue[T]{workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[T](50*time.Millisecond, 10*time.Second))}
	context.AfterFunc(ctx, h.ShutDown)
	return h
}

// Follow is the loop that looks at what is hinted, that many at a time. One whose
// look fails is tried again, and holds up no other.
func (h Queue[T]) Follow(log *slog.Logger, atOnce int, look func(context.Context, T) error) func(context.Context) error {
	return func(ctx context.Context) error {
		var lookers sync.WaitGroup
		for range atOnce {
			lookers.Go(func() {
				for item, closed := h.Get(); !closed && ctx.Err() == nil; item, closed = h.Get() {
					if err := look(ctx, item); err == nil {
						h.Forget(item)
					} else if h.AddRateLimited(item); h.NumRequeues(item) == 3 && ctx.Err() == nil {
						log.Warn("a look keeps failing, and will be tried again", "at", item, "error", err)
					}
					h.Done(item)
				}
			})
		}
		lookers.Wait()
		return nil
	}
}
