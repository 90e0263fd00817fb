// Package reconcile is the one work queue that the services and the clusters share.
// It adds a pool of workers to client-go's rate-limited queue.
package reconcile

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// A key whose reconciliation fails is tried again after a pause that doubles between these.
const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// warnAfter is how many failures in a row are worth a warning.
const warnAfter = 3

// Queue merges repeated requests to reconcile one key, and never has two workers on the same key.
// A key that fails is retried alone, with backoff, and holds up no other.
type Queue[T comparable] struct {
	workqueue.TypedRateLimitingInterface[T]
}

// New returns a queue that takes keys until ctx ends.
func New[T comparable](ctx context.Context) Queue[T] {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[T](firstRetry, lastRetry)
	q := Queue[T]{workqueue.NewTypedRateLimitingQueue(backoff)}
	context.AfterFunc(ctx, q.ShutDown)
	return q
}

// Workers returns a loop that reconciles the queue's keys with that many workers, until the queue's context ends.
func (q Queue[T]) Workers(log *slog.Logger, workers int, reconcile func(context.Context, T) error) func(context.Context) error {
	return func(ctx context.Context) error {
		var running sync.WaitGroup
		for range workers {
			running.Go(func() { q.work(ctx, log, reconcile) })
		}
		running.Wait()
		return nil
	}
}

func (q Queue[T]) work(ctx context.Context, log *slog.Logger, reconcile func(context.Context, T) error) {
	for {
		key, shutDown := q.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		err := reconcile(ctx, key)
		if err == nil {
			q.Forget(key)
		} else {
			q.AddRateLimited(key)
		}
		if err != nil && q.NumRequeues(key) == warnAfter && ctx.Err() == nil {
			log.Warn("reconciling keeps failing, and will be tried again", "key", key, "error", err)
		}
		q.Done(key)
	}
}
