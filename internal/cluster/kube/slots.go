package kube

import (
	"cmp"
	"context"
	"sync"
	"time"
)

const (
	// inFlight bounds calls of one sort, over all gangs. With more, an API server
	// does fewer a second.
	inFlight = 16
	// callsPerTurn is how many calls one gang begins before the next has its turn.
	callsPerTurn = 128
)

// slots share calls out. Gangs take turns, and do not interleave call by call, or
// in a burst every one of them would be partly bound until the last was.
type slots struct{ turn, taken chan struct{} }

func newSlots() slots { return slots{make(chan struct{}, 1), make(chan struct{}, inFlight)} }

// each makes n calls side by side, and returns the first error. It waits for every
// call that it began: one that was abandoned could land after the start is undone.
func (s slots) each(ctx context.Context, n int, call func(i int) error) error {
	var calls sync.WaitGroup
	errs := make([]error, n+1)
	for i := 0; i < n && errs[n] == nil; {
		s.turn <- struct{}{}
		for end := min(i+callsPerTurn, n); i < end && errs[n] == nil; i++ {
			select {
			case <-ctx.Done():
				errs[n] = ctx.Err()
			case s.taken <- struct{}{}:
				mine := i
				calls.Go(func() {
					defer func() { <-s.taken }()
					errs[mine] = call(mine)
				})
			}
		}
		<-s.turn
	}
	calls.Wait()
	return cmp.Or(errs...)
}

// giveWay waits, for up to a second, while calls are queuing for a slot.
func (s slots) giveWay() {
	for waits := 0; len(s.turn) > 0 && waits < 20; waits++ {
		time.Sleep(time.Second / 20)
	}
}
