package store_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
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

var ref = gang.Ref{Queue: "q", ID: ids.Gang(ids.Submission(time.Now(), 1), 0)}

// open stands for another process: stores share nothing but the server.
func open(t *testing.T, b *bus.Bus) *store.Store {
	s, err := store.Open(t.Context(), b)
	require.NoError(t, err)
	return s
}

func piece(n, size int) gang.AddPiece {
	return gang.AddPiece{
		ID: ref.ID, Arrival: uint64(n), Spec: model.Spec{Queue: ref.Queue, Name: "g", Size: size, MultiPiece: true, AssemblyTimeout: time.Hour},
		Roles: []model.Role{{Count: 1, Min: 1, Template: fmt.Appendf(nil, `"%d%s"`, n, strings.Repeat("x", 2000))}},
	}
}

func stream(t *testing.T, b *bus.Bus, name string) jetstream.Stream {
	s, err := b.JetStream().Stream(t.Context(), name)
	require.NoError(t, err)
	return s
}

// story is the stored events, which must be numbered from 1.
func story(t *testing.T, b *bus.Bus) (kinds []events.Kind) {
	s := stream(t, b, events.Stream)
	for seq := range s.CachedInfo().State.LastSeq {
		msg, err := s.GetMsg(t.Context(), seq+1)
		require.NoError(t, err)
		e, err := events.Decode(msg.Data)
		require.NoError(t, err)
		require.Equal(t, len(kinds)+1, e.Sequence)
		kinds = append(kinds, e.Kind)
	}
	return kinds
}

func TestTheNextWriterPublishesWhatADeadOneDidNot(t *testing.T) {
	b := testkit.Bus(t)
	_, err := open(t, b).Stage(t.Context(), piece(1, 1))
	require.NoError(t, err)
	require.Empty(t, story(t, b))

	_, err = open(t, b).Apply(t.Context(), ref, gang.Cancel{})
	require.NoError(t, err)
	assert.Equal(t, []events.Kind{events.Queued, events.Cancelled}, story(t, b))
}

func TestARedeliveryPublishesWhatTheFirstDidNot(t *testing.T) {
	b := testkit.Bus(t)
	_, err := open(t, b).Stage(t.Context(), piece(1, 2))
	require.NoError(t, err)
	_, err = open(t, b).Apply(t.Context(), ref, piece(1, 2))
	require.NoError(t, err)
	assert.Equal(t, []events.Kind{events.Waiting}, story(t, b))
	assert.EqualValues(t, 1, stream(t, b, bus.Work).CachedInfo().State.Msgs, "its timer is set too")
}

func TestRacingWritersTellOneStory(t *testing.T) {
	b := testkit.Bus(t)
	const size = 24
	var writers sync.WaitGroup
	for writer := range 4 {
		s := open(t, b)
		writers.Go(func() {
			for n := range size {
				// Half of the writers die before they publish.
				_, err := s.Stage(t.Context(), piece((n+writer*6)%size, size))
				if writer%2 == 0 && err == nil {
					_, err = s.Settle(t.Context(), ref)
				}
				assert.NoError(t, err)
			}
		})
	}
	writers.Wait()
	r, err := open(t, b).Apply(t.Context(), ref, gang.Cancel{})
	require.NoError(t, err)
	assert.Len(t, r.Roles, size)
	assert.Len(t, story(t, b), size+1)
	testkit.Until(t, "only a tombstone is left, and no roles", func() bool { return stream(t, b, "KV_MUSTER_GANGS").CachedInfo().State.Msgs == 1 })
}

func TestAFinishedGangStaysFinished(t *testing.T) {
	b := testkit.Bus(t)
	s := open(t, b)
	for _, in := range []gang.Input{piece(1, 1), gang.Cancel{}, piece(1, 1)} {
		_, err := s.Apply(t.Context(), ref, in)
		require.NoError(t, err)
	}
	require.NoError(t, stream(t, b, "KV_MUSTER_GANGS").Purge(t.Context())) // as when the tombstone expires
	_, err := open(t, b).Apply(t.Context(), ref, piece(1, 1))
	require.NoError(t, err)

	r, err := s.Get(t.Context(), gang.Ref{Queue: store.AnyQueue, ID: ref.ID})
	require.NoError(t, err)
	assert.Equal(t, events.StateCancelled, r.State)
	assert.Empty(t, r.Roles[0].Template)
	assert.Len(t, story(t, b), 2)
}

func TestANameLastsAsLongAsItsGang(t *testing.T) {
	b := testkit.Bus(t)
	s := open(t, b)
	newest := func() string {
		require.NoError(t, s.ForgetNames(t.Context()))
		ticket, err := s.Ticket(t.Context(), store.NameKey("q", "g"))
		require.NoError(t, err)
		return ticket.Newest
	}
	for _, in := range []gang.Input{piece(1, 1), gang.Cancel{}} {
		_, err := s.Apply(t.Context(), ref, in)
		require.NoError(t, err)
		require.NoError(t, s.SettleName(t.Context(), "submission", piece(1, 1)))
		assert.Equal(t, ref.ID, newest())
	}
	require.NoError(t, stream(t, b, "KV_MUSTER_FINISHED").Purge(t.Context()))
	assert.Empty(t, newest())
}

func TestASuccessorFencesOutTheOldOwnerAndInheritsItsPlan(t *testing.T) {
	b := testkit.Bus(t)
	old, _, err := open(t, b).Fence(t.Context(), "pool")
	require.NoError(t, err)
	plan := store.Plan{Places: []gang.Command[gang.Place]{{Gang: ref, Input: gang.Place{Attempt: 1}}}}
	require.NoError(t, old.Commit(t.Context(), plan))
	require.NoError(t, old.Check(t.Context()))

	for range 2 { // a successor that dies at once loses nothing either
		_, inherited, err := open(t, b).Fence(t.Context(), "pool")
		require.NoError(t, err)
		assert.Equal(t, plan, inherited)
	}
	require.ErrorIs(t, old.Check(t.Context()), store.ErrFenced)
	require.ErrorIs(t, old.Commit(t.Context(), store.Plan{}), store.ErrFenced)
}

func TestALeasePassesOnWhenItsHolderIsCutOff(t *testing.T) {
	t.Parallel()
	url := testkit.Server(t, t.TempDir(), -1).ClientURL()
	owners, ended := make(chan string, 2), make(chan error, 2)
	own := func(holder string) *bus.Bus {
		b, err := bus.Open(t.Context(), testkit.Connect(t, url), testkit.Sizing, testkit.Log(t), nil)
		require.NoError(t, err)
		s := open(t, b)
		go func() {
			ended <- s.Own(t.Context(), "place", "pool", holder, func(ctx context.Context) error {
				owners <- holder
				<-ctx.Done()
				return nil
			})
		}()
		return b
	}
	first := own("first")
	require.Equal(t, "first", testkit.Receive(t, owners))
	second := own("second")
	require.Empty(t, owners)
	first.JetStream().Conn().Close()
	require.Equal(t, "second", testkit.Receive(t, owners))

	require.NoError(t, stream(t, second, "KV_MUSTER_CONTROL").Purge(t.Context())) // as when it runs out
	assert.ErrorIs(t, testkit.Receive(t, ended), store.ErrLeaseLost)
}
