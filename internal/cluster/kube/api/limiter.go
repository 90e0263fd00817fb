package api

import (
	"cmp"
	"context"
	"sync"
	"time"
)

const (
	// MaxInFlight bounds the calls of one Limiter, over all gangs. With more calls in flight,
	// an API server completes fewer each second.
	MaxInFlight = 16
	// callsPerTurn is how many calls one gang begins before the next gang has its turn.
	callsPerTurn = 128

	// Yield checks yieldChecks times, yieldPause apart.
	yieldChecks = 20
	yieldPause  = 50 * time.Millisecond
)

// Limiter bounds the calls in flight, and shares them among gangs. Gangs take turns. If their
// calls were interleaved, every gang of a burst would stay partly bound until the last was bound.
type Limiter struct {
	// turn holds a token while a gang is beginning calls.
	turn chan struct{}
	// inFlight holds a token for each call that has not returned.
	inFlight chan struct{}
}

func newLimiter() Limiter {
	return Limiter{turn: make(chan struct{}, 1), inFlight: make(chan struct{}, MaxInFlight)}
}

// ForEach makes n calls concurrently, and returns the error of the lowest index that failed. It waits for
// every call that it began, even if ctx ends: an abandoned call could take effect after its start was undone.
func (l Limiter) ForEach(ctx context.Context, n int, call func(i int) error) error {
	var calls sync.WaitGroup
	errs := make([]error, n)
	begin := func(i int) {
		calls.Go(func() {
			defer func() { <-l.inFlight }()
			errs[i] = call(i)
		})
	}
	var ctxErr error
	for first := 0; first < n && ctxErr == nil; first += callsPerTurn {
		ctxErr = l.takeTurn(ctx, first, min(first+callsPerTurn, n), begin)
	}
	calls.Wait()
	return cmp.Or(cmp.Or(errs...), ctxErr)
}

// takeTurn begins the calls from first up to end. It takes an inFlight token for each call, which the call must return.
func (l Limiter) takeTurn(ctx context.Context, first, end int, begin func(i int)) error {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	for i := first; i < end; i++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case l.inFlight <- struct{}{}:
			begin(i)
		}
	}
	return nil
}

// Yield waits, for up to a second, while a gang has calls that are waiting to begin.
func (l Limiter) Yield() {
	for range yieldChecks {
		if len(l.turn) == 0 {
			return
		}
		time.Sleep(yieldPause)
	}
}
