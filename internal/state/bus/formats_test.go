package bus_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestRaisingOneTopicsFormatDelaysOnlyThatTopic(t *testing.T) {
	const raised, unchanged bus.Topic[int] = "work.failure.report", "work.failure.deadline"
	old := testkit.Bus(t)
	newer := testkit.BusWithFormats(t, old, bus.Formats{bus.Kind(raised): bus.Format + 1})
	sendAndDecode := func(topic bus.Topic[int]) error {
		require.NoError(t, topic.Send(t.Context(), newer, "k", 1))
		m, _, err := old.Oldest(t.Context(), bus.Work, topic.Subject("k"))
		require.NoError(t, err)
		_, err = topic.Decode(m)
		return err
	}
	assert.Equal(t, bus.ErrNewerFormat, sendAndDecode(raised))
	assert.NoError(t, sendAndDecode(unchanged))
}

func TestATopicThatHasNoFormatCannotBeSent(t *testing.T) {
	b := testkit.Bus(t)
	require.ErrorIs(t, topic.Send(t.Context(), b, "k", 1), bus.ErrUnknownKind)
	require.ErrorIs(t, topic.SendAt(t.Context(), b, time.Now(), "k", 1), bus.ErrUnknownKind)
}

func TestADeadLetterHasAFormatOfItsOwn(t *testing.T) {
	newer := testkit.BusWithFormats(t, testkit.Bus(t), bus.Formats{bus.Kind(topic): 1, "dead letter": bus.Format + 1})
	send(t, newer, "k", 0, 2)
	done := consume(t, newer, func(n int) error {
		if n == 0 {
			return bus.Permanent(assert.AnError)
		}
		return nil
	})
	require.Equal(t, 1, testkit.Receive(t, done))

	letters, err := bus.OpenLetters(t.Context(), newer.JetStream())
	require.NoError(t, err)
	letter, err := letters.Get(t.Context(), 1)
	require.NoError(t, err)
	_, err = letters.Message(t.Context(), letter)
	assert.ErrorIs(t, err, bus.ErrNewerFormat)
}
