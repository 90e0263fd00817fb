package gangs_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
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
			return follower.Sweep(ctx, func(r *gang.Record) error { return s.SetStartTimer(ctx, r) })
		}
		for range 2 {
			require.NoError(t, sweep(t.Context()))
			assert.EqualValues(t, 1, timers(), timeout)
		}
	}
}

// setFormat rewrites a live record with the same bytes, in the given format.
func setFormat(t *testing.T, b *bus.Bus, ref gang.Ref, format int) {
	subject := "$KV.MUSTER_GANGS.gang." + ref.Queue + "." + ref.ID
	stored, err := testkit.Stream(t, b, "KV_MUSTER_GANGS").GetLastMsgForSubject(t.Context(), subject)
	require.NoError(t, err)
	header := nats.Header{"Muster-Format": {strconv.Itoa(format)}, jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	_, err = b.JetStream().PublishMsg(t.Context(), &nats.Msg{Subject: subject, Header: header, Data: stored.Data})
	require.NoError(t, err)
}

func TestAnUnreadableRecordIsReportedAtEachSweepUntilItIsReadable(t *testing.T) {
	b := testkit.Bus(t)
	s := open(t, b)
	refs := map[string]gang.Ref{}
	for _, name := range []string{"before", "newer", "after"} {
		refs[name] = gang.Ref{Queue: "q", ID: ids.Gang(ids.Submission(time.Now(), uint64(len(refs))), 0)}
		apply(t, s, refs[name], whole(refs[name], name))
		if name == "newer" {
			setFormat(t, b, refs[name], bus.Format+1)
		}
	}
	follower := open(t, b).Follow((*gang.Record).Exists)
	sweep := func() (visited []string, unreadable []gang.Ref) {
		follower.Unreadable = func(ref gang.Ref) { unreadable = append(unreadable, ref) }
		require.NoError(t, follower.Sweep(t.Context(), func(record *gang.Record) error {
			visited = append(visited, record.Name)
			return nil
		}))
		return visited, unreadable
	}

	for range 3 {
		visited, unreadable := sweep()
		assert.ElementsMatch(t, []string{"before", "after"}, visited)
		assert.Equal(t, []gang.Ref{refs["newer"]}, unreadable)
	}
	err := s.Follow((*gang.Record).Exists).Sweep(t.Context(), func(*gang.Record) error { return nil })
	require.ErrorIs(t, err, bus.ErrNewerFormat, "without Unreadable, the sweep fails")

	setFormat(t, b, refs["newer"], 1)
	visited, unreadable := sweep()
	assert.ElementsMatch(t, []string{"before", "newer", "after"}, visited)
	assert.Empty(t, unreadable)
}
