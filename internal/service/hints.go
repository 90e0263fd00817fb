package service

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// Hints are things to look at again. Hints for one thing that come before the look
// become one, and no thing is looked at twice at once.
type Hints[T comparable] struct {
	workqueue.TypedRateLimitingInterface[T]
}

// NewHints returns hints that are taken until ctx ends.
func NewHints[T comparable](ctx context.Context) Hints[T] {
	h := Hints[T]{workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[T](50*time.Millisecond, 10*time.Second))}
	context.AfterFunc(ctx, h.ShutDown)
	return h
}

// Follow is the loop that looks at what is hinted, that many at a time. One whose
// look fails is tried again, and holds up no other.
func (h Hints[T]) Follow(e *Env, atOnce int, look func(context.Context, T) error) Loop {
	return func(ctx context.Context) error {
		var lookers sync.WaitGroup
		for range atOnce {
			lookers.Go(func() {
				for item, closed := h.Get(); !closed && ctx.Err() == nil; item, closed = h.Get() {
					if err := look(ctx, item); err == nil {
						h.Forget(item)
					} else if h.AddRateLimited(item); h.NumRequeues(item) == 3 && ctx.Err() == nil {
						e.Log.Warn("a look keeps failing, and will be tried again", "at", item, "error", err)
					}
					h.Done(item)
				}
			})
		}
		lookers.Wait()
		return nil
	}
}
