package submissions_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/submissions"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestOnlyTheOldestSubmissionGetsIntoAFullQueue(t *testing.T) {
	for name, padding := range map[string]int{"full by count": 0, "full by bytes": 500_000} {
		t.Run(name, func(t *testing.T) {
			b, now := testkit.Bus(t), time.Now()
			send := func(stored time.Time) error {
				s := submissions.Checked{Queue: "q", Stored: stored, Source: strings.Repeat("x", padding)}
				return submissions.Topic.Send(t.Context(), b, "q", s)
			}
			require.NoError(t, send(now))
			var err error
			for err == nil {
				err = send(now.Add(time.Second))
			}
			require.True(t, bus.Refused(err), err)

			require.NoError(t, send(now.Add(-time.Minute)))
			assert.True(t, bus.Refused(send(now.Add(-time.Second))), "it waits for the oldest")
			unhandled, err := submissions.HasUnhandledBefore(t.Context(), b, "q", now)
			require.NoError(t, err)
			assert.True(t, unhandled, "a deadline waits for the oldest too")
		})
	}
}

func TestALargeSubmissionWaitsToBeParkedOnlyForEarlierOnes(t *testing.T) {
	b, now := testkit.Bus(t), time.Now()
	check := func(stored time.Time) error {
		return submissions.CheckTurnToPark(t.Context(), b, submissions.Checked{Queue: "q", Stored: stored})
	}
	require.NoError(t, check(now))
	require.NoError(t, submissions.Topic.Send(t.Context(), b, "q", submissions.Checked{Queue: "q", Stored: now}))
	require.ErrorIs(t, check(now.Add(time.Second)), bus.ErrFull)
	assert.NoError(t, check(now.Add(-time.Second)))
}
