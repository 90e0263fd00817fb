package bus_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/testkit"
)

const topic bus.Topic[int] = "work.test.numbers"

// openBus returns a bus that knows the tests' topic.
func openBus(t *testing.T) *bus.Bus {
	b := testkit.Bus(t)
	b.Formats = bus.Formats{bus.Kind(topic): 1}
	return b
}

// consume consumes the topic until the test ends, and returns the numbers for which handle has succeeded.
func consume(t *testing.T, b *bus.Bus, handle func(int) error) <-chan int {
	consumer, done := numbersConsumer(handle)
	testkit.Background(t, func(ctx context.Context) { _ = b.Consume(ctx, consumer) })
	return done
}

func numbersConsumer(handle func(int) error) (bus.Consumer, <-chan int) {
	done := make(chan int, 1000)
	return bus.Consumer{
		Name:     "test",
		Stream:   bus.Work,
		Subjects: []string{topic.Subject("*")},
		Key:      bus.KeyToken(-1),
		Handle: func(_ context.Context, m bus.Message) error {
			n, err := topic.Decode(m)
			if err != nil {
				return err
			}
			if err := handle(n); err != nil {
				return err
			}
			done <- n
			return nil
		},
	}, done
}

func TestAKeyKeepsItsOrderAndHoldsUpNoOther(t *testing.T) {
	b := openBus(t)
	for n := range 20 {
		require.NoError(t, topic.Send(t.Context(), b, "slow", n))
	}
	require.NoError(t, topic.Send(t.Context(), b, "other", -1))
	release := make(chan struct{})
	done := consume(t, b, func(n int) error {
		if n == 0 {
			<-release
		}
		return nil
	})
	assert.Equal(t, -1, testkit.Receive(t, done))
	close(release)
	for n := range 20 {
		assert.Equal(t, n, testkit.Receive(t, done))
	}
}

func TestOnlyWhatCanNeverSucceedIsADeadLetter(t *testing.T) {
	b := openBus(t)
	tries := 0
	done := consume(t, b, func(n int) error {
		switch n {
		case 1:
			return bus.Permanent(errors.New("never"))
		case 2:
			panic("a bug")
		}
		tries++
		if tries < 5 {
			return errors.New("not yet")
		}
		return nil
	})
	for _, n := range []int{1, 2, 3} {
		require.NoError(t, topic.Send(t.Context(), b, "k", n))
	}
	assert.Equal(t, 3, testkit.Receive(t, done))
	dead, err := b.JetStream().Stream(t.Context(), bus.DeadLetters)
	require.NoError(t, err)
	assert.EqualValues(t, 2, dead.CachedInfo().State.Msgs)
	first, err := dead.GetMsg(t.Context(), 1)
	require.NoError(t, err)
	assert.Equal(t, `"never"`, first.Header.Get("Muster-Error"))
}

func TestATimerFiresOnceAndNotEarly(t *testing.T) {
	b := openBus(t)
	at := time.Now().Add(700 * time.Millisecond)
	require.NoError(t, topic.SendAt(t.Context(), b, at.Add(time.Hour), "k", 2))
	require.NoError(t, topic.SendAt(t.Context(), b, at.Add(time.Hour), "k", 2))
	require.NoError(t, topic.SendAt(t.Context(), b, at, "k", 1))
	assert.Equal(t, 1, testkit.Receive(t, consume(t, b, func(int) error { return nil })))
	assert.False(t, time.Now().Before(at))
	testkit.Until(t, "only the later timer is left", func() bool {
		stream, err := b.JetStream().Stream(t.Context(), bus.Work)
		require.NoError(t, err)
		return stream.CachedInfo().State.Msgs == 1
	})
}

func TestWorkInANewerFormatIsDelayed(t *testing.T) {
	_, err := topic.Decode(bus.Message{Body: []byte(`{"specversion":"1.0","id":"1","source":"/","type":"t","format":2,"data":1}`)})
	assert.Equal(t, bus.ErrNewerFormat, err)
}

func TestOpenLeavesAnOperatorsSettings(t *testing.T) {
	js := testkit.Bus(t).JetStream()
	_, err := js.UpdateStream(t.Context(), jetstream.StreamConfig{Name: events.Stream, Subjects: []string{"muster.events.>"}, MaxAge: time.Hour})
	require.NoError(t, err)
	_, err = bus.Open(t.Context(), js.Conn(), testkit.Sizing, testkit.Log(t), prometheus.NewRegistry())
	require.NoError(t, err)
	stream, err := js.Stream(t.Context(), events.Stream)
	require.NoError(t, err)
	assert.Equal(t, time.Hour, stream.CachedInfo().Config.MaxAge)
}
