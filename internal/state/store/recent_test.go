package store_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/store"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// whole is a gang of one that no other submission can join.
func whole(ref gang.Ref, name string) gang.AddPiece {
	return gang.AddPiece{ID: ref.ID, Arrival: 1, Spec: model.Spec{Queue: ref.Queue, Name: name, Size: 1}, Roles: []model.Role{{Count: 1, Min: 1}}}
}

var place = gang.Place{Attempt: 1, Slots: []gang.Slot{{Cluster: "c", Node: "n"}}}

func apply(t *testing.T, s *store.Store, ref gang.Ref, in gang.Input) gang.Record {
	r, err := s.Apply(t.Context(), ref, in)
	require.NoError(t, err)
	return r
}

func TestARememberedRecordNeverOverwritesANewerOne(t *testing.T) {
	b := testkit.Bus(t)
	behind := open(t, b)
	apply(t, behind, ref, whole(ref, "g"))
	apply(t, open(t, b), ref, gang.Cancel{})
	assert.Empty(t, apply(t, behind, ref, place).State)
	assert.Equal(t, []events.Kind{events.Queued, events.Cancelled}, story(t, b))
}

func TestAnInputThatOnlyTheNewerRecordTakesIsApplied(t *testing.T) {
	b := testkit.Bus(t)
	behind := open(t, b)
	apply(t, behind, ref, piece(1, 2))
	apply(t, open(t, b), ref, piece(2, 2))
	both := gang.Place{Attempt: 1, Slots: []gang.Slot{{Cluster: "c", Node: "n"}, {Role: 1, Cluster: "c", Node: "n"}}}
	assert.Equal(t, events.StatePlaced, apply(t, behind, ref, both).State)
}

func TestAGangThatIsTakenToBeNewDoesNotRunTwice(t *testing.T) {
	b := testkit.Bus(t)
	for _, in := range []gang.Input{whole(ref, "g"), whole(ref, "g"), gang.Cancel{}, whole(ref, "g")} {
		apply(t, open(t, b), ref, in)
	}
	assert.Equal(t, []events.Kind{events.Queued, events.Cancelled}, story(t, b))
}

func TestSinceHasTheEvent(t *testing.T) {
	b := testkit.Bus(t)
	behind := open(t, b)
	apply(t, behind, ref, whole(ref, "g"))
	placed := apply(t, open(t, b), ref, place)
	r, err := behind.LiveAtLeast(t.Context(), ref, placed.LastEvent)
	require.NoError(t, err)
	assert.Equal(t, events.StatePlaced, r.State)
}

func TestEachSweepVisitsTheGangsThatMatchNow(t *testing.T) {
	b := testkit.Bus(t)
	s := open(t, b)
	var visited []string
	sweep := open(t, b).Sweep(
		func(r *gang.Record) bool { return r.State == events.StateQueued },
		func(_ context.Context, r *gang.Record) error { visited = append(visited, r.Name); return nil })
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
		timers := func() uint64 { return stream(t, b, bus.Work).CachedInfo().State.Msgs }
		assert.Equal(t, atOnce, timers(), timeout)
		sweep := s.Sweep(func(*gang.Record) bool { return true }, func(context.Context, *gang.Record) error { return nil })
		for range 2 {
			require.NoError(t, sweep(t.Context()))
			assert.EqualValues(t, 1, timers(), timeout)
		}
	}
}
