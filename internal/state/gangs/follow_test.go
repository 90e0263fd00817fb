package gangs_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestEachSweepVisitsTheGangsThatMatchNow(t *testing.T) {
	b := testkit.Bus(t)
	s := open(t, b)
	var visited []string
	follower := open(t, b).Follow(func(r *gang.Record) bool { return r.State == events.StateQueued })
	sweep := func(ctx context.Context) error {
		return follower.Sweep(ctx, func(r *gang.Record) error {
			visited = append(visited, r.Name)
			return nil
		})
	}
	expect := func(names ...string) {
		t.Helper()
		visited = nil
		require.NoError(t, sweep(t.Context()))
		assert.ElementsMatch(t, names, visited)
	}
	submit := func(number uint64, name string) gang.Ref {
		ref := gang.Ref{Queue: "q", ID: ids.Gang(ids.Submission(time.Now(), number), 0)}
		apply(t, s, ref, whole(ref, name))
		return ref
	}
	expect()
	ends, moves := submit(1, "ends"), submit(2, "moves")
	submit(3, "stays")
	expect("ends", "moves", "stays")
	expect("ends", "moves", "stays")
	apply(t, s, ends, gang.Cancel{})
	apply(t, s, moves, place)
	submit(4, "new")
	expect("stays", "new")
}

func TestADistantStartDeadlineGetsItsTimerFromASweep(t *testing.T) {
	for timeout, atOnce := range map[time.Duration]uint64{time.Minute: 1, time.Hour: 0} {
		b := testkit.Bus(t)
		s, join := open(t, b), whole(ref, "g")
		join.Spec.StartTimeout = timeout
		apply(t, s, ref, join)
		apply(t, s, ref, place)
		timers := func() uint64 { return testkit.Stream(t, b, bus.Work).CachedInfo().State.Msgs }
		assert.Equal(t, atOnce, timers(), timeout)
		follower := s.Follow((*gang.Record).Exists)
		sweep := func(ctx context.Context) error {
			return follower.Sweep(ctx, func(r *gang.Record) error { return s.TimeStart(ctx, r) })
		}
		for range 2 {
			require.NoError(t, sweep(t.Context()))
			assert.EqualValues(t, 1, timers(), timeout)
		}
	}
}
