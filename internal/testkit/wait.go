// Package testkit has what the tests of several packages need: a real NATS server, ways to wait
// for a condition, the paths of files, and JSON Schemas. Whatever it starts stops when the test ends.
package testkit

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits before it fails as stuck.
const Patience = 90 * time.Second

// Until waits until a condition is true. The condition runs on the test's goroutine, so it may use require.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	giveUp := time.Now().Add(Patience)
	for !condition() {
		require.True(t, time.Now().Before(giveUp), "gave up waiting until %s", what)
		time.Sleep(10 * time.Millisecond)
	}
}

// Receive waits for a value from a channel.
func Receive[T any](t testing.TB, values <-chan T) T {
	t.Helper()
	var value T
	select {
	case value = <-values:
	case <-time.After(Patience):
		require.FailNow(t, "nothing came")
	}
	return value
}

// Background calls run in a goroutine. When the test ends, it cancels run's context and waits for run to return.
func Background(t testing.TB, run func(context.Context)) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { run(t.Context()) })
}
