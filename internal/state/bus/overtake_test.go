package bus_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// consumeWithOvertaking is consume, with an overtaker that runs whenever the consumer has a backlog.
func consumeWithOvertaking(t *testing.T, b *bus.Bus, handle func(int) error) <-chan int {
	consumer, done := numbersConsumer(handle)
	behind := make(chan struct{}, 1)
	consumer.Behind = behind
	testkit.Background(t, func(ctx context.Context) { _ = b.Consume(ctx, consumer) })
	testkit.Background(t, func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-behind:
				_ = b.Overtake(ctx, consumer)
			}
		}
	})
	return done
}

func send(t *testing.T, b *bus.Bus, key string, from, to int) {
	for n := from; n < to; n++ {
		require.NoError(t, topic.Send(t.Context(), b, key, n))
	}
}

func TestNoNumberOfBusyMessagesBlocksAnother(t *testing.T) {
	t.Parallel()
	b := openBus(t)
	const busy = 200 // The consumer holds only 128.
	send(t, b, "a", 0, busy-20)
	send(t, b, "b", busy-20, busy)
	send(t, b, "a", busy, busy+1)
	send(t, b, "b", busy+1, busy+2)
	send(t, b, "c", busy+2, busy+3)
	var released atomic.Bool
	done := consumeWithOvertaking(t, b, func(n int) error {
		if n < busy && !released.Load() {
			return bus.ErrBusy
		}
		return nil
	})
	first := []int{testkit.Receive(t, done), testkit.Receive(t, done), testkit.Receive(t, done)}
	assert.ElementsMatch(t, []int{busy, busy + 1, busy + 2}, first)

	released.Store(true)
	handled := map[int]bool{}
	for len(handled) < busy {
		n := testkit.Receive(t, done)
		if n < busy {
			handled[n] = true
		}
	}
	testkit.Until(t, "the stream is empty", func() bool { return testkit.Stream(t, b, bus.Work).CachedInfo().State.Msgs == 0 })
}

func TestAMessageThatGaveUpItsTurnGetsAnotherWhileTheConsumerStaysBlocked(t *testing.T) {
	t.Parallel()
	b := openBus(t)
	const busyOnce = 140
	send(t, b, "a", 0, 150)
	var tries atomic.Int32
	done := consumeWithOvertaking(t, b, func(n int) error {
		if n != busyOnce {
			return bus.ErrBusy
		}
		try := tries.Add(1)
		if try == 1 {
			return bus.ErrBusy
		}
		return nil
	})
	assert.Equal(t, busyOnce, testkit.Receive(t, done))
}

func TestASlowMessageIsNotOvertakenByItsOwnSubject(t *testing.T) {
	t.Parallel()
	b := openBus(t)
	const flood, others = 150, 60
	send(t, b, "a", 0, flood)
	send(t, b, "other", flood, flood+others)
	started, release := make(chan struct{}, 1), make(chan struct{})
	consumer, done := numbersConsumer(func(n int) error {
		if n == 0 {
			started <- struct{}{}
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return nil
	})
	consumer.Behind = make(chan struct{})
	testkit.Background(t, func(ctx context.Context) { _ = b.Consume(ctx, consumer) })
	testkit.Receive(t, started)
	testkit.Background(t, func(ctx context.Context) { _ = b.Overtake(ctx, consumer) })

	// The overtaker needs several rounds for these, and in none of them may it take a message of the flood.
	for n := flood; n < flood+others; n++ {
		assert.Equal(t, n, testkit.Receive(t, done))
	}
	close(release)
	assert.Equal(t, 0, testkit.Receive(t, done))
}
