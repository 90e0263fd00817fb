package place

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/placement"
)

// wakingEngine decides nothing. It records when each round ran, and asks to be woken at each of the given times in turn.
type wakingEngine struct {
	engine
	wakeAt []time.Time
	rounds chan time.Time
}

func (e *wakingEngine) Decide(now time.Time) (decisions placement.Decisions) {
	e.rounds <- now
	if len(e.wakeAt) > 0 {
		decisions.WakeAt, e.wakeAt = e.wakeAt[0], e.wakeAt[1:]
	}
	return decisions
}

// roundsInADay runs one round for each change, at once, and returns the times of all rounds within a day, counted from now.
func roundsInADay(t *testing.T, changes int, wakeAfter ...time.Duration) (rounds []time.Duration) {
	start := time.Now()
	e := &wakingEngine{rounds: make(chan time.Time, 10)}
	for _, after := range wakeAfter {
		e.wakeAt = append(e.wakeAt, start.Add(after))
	}
	o := &owner{engine: e, wake: newWakeTimer()}
	ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
	defer cancel()
	for range changes {
		require.NoError(t, o.round(ctx, func(context.Context) error { return nil }))
	}
	o.decideWhenWoken(ctx)
	close(e.rounds)
	for at := range e.rounds {
		rounds = append(rounds, at.Sub(start))
	}
	return rounds
}

func TestARoundRunsWhenTheEngineAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.Equal(t, []time.Duration{0, time.Hour, 3 * time.Hour}, roundsInADay(t, 1, time.Hour, 3*time.Hour))
	})
}

func TestALaterRoundReplacesTheWakeTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.Equal(t, []time.Duration{0, 0, 2 * time.Hour}, roundsInADay(t, 2, time.Hour, 2*time.Hour))
		require.Equal(t, []time.Duration{0, 0}, roundsInADay(t, 2, time.Hour), "a round that asks for nothing stops the timer")
	})
}
