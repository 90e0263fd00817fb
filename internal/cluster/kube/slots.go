package kube

import (
	"cmp"
	"context"
	"sync"
)

// inFlight bounds calls of one sort, over all gangs. With more, an API server does
// fewer a second.
const inFlight = 16

// slots are taken by calls that are under way.
type slots chan struct{}

// each makes n calls side by side, and returns the first error. It waits for every
// call that it began: one that was abandoned could land after the start is undone.
func (s slots) each(ctx context.Context, n int, call func(i int) error) error {
	var calls sync.WaitGroup
	errs := make([]error, n+1)
	for i := 0; i < n && errs[n] == nil; i++ {
		select {
		case <-ctx.Done():
			errs[n] = ctx.Err()
		case s <- struct{}{}:
			calls.Go(func() {
				defer func() { <-s }()
				errs[i] = call(i)
			})
		}
	}
	calls.Wait()
	return cmp.Or(errs...)
}
