package gangs_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/testkit"
)

var ref = gang.Ref{Queue: "q", ID: ids.Gang(ids.Submission(time.Now(), 1), 0)}

// open returns a store that acts like another process, because stores share nothing but the server.
func open(t *testing.T, b *bus.Bus) *gangs.Store {
	return gangs.New(b, testkit.Buckets(t, b))
}

// piece returns piece number n of a gang with that size. It has one member, with a template of 2 kB.
func piece(n, size int) gang.AddPiece {
	return gang.AddPiece{
		ID: ref.ID, Arrival: uint64(n), Spec: model.Spec{Queue: ref.Queue, Name: "g", Size: size, MultiPiece: true, AssemblyTimeout: time.Hour},
		Roles: []model.Role{{Count: 1, Min: 1, Template: fmt.Appendf(nil, `"%d%s"`, n, strings.Repeat("x", 2000))}},
	}
}

// storedEvents returns the kinds of the stored events, and checks that they are numbered from 1.
func storedEvents(t *testing.T, b *bus.Bus) (kinds []events.Kind) {
	s := testkit.Stream(t, b, events.Stream)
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
	require.Empty(t, storedEvents(t, b))

	_, err = open(t, b).Apply(t.Context(), ref, gang.Cancel{})
	require.NoError(t, err)
	assert.Equal(t, []events.Kind{events.Queued, events.Cancelled}, storedEvents(t, b))
}

func TestARedeliveryPublishesWhatTheFirstDidNot(t *testing.T) {
	b := testkit.Bus(t)
	_, err := open(t, b).Stage(t.Context(), piece(1, 2))
	require.NoError(t, err)
	_, err = open(t, b).Apply(t.Context(), ref, piece(1, 2))
	require.NoError(t, err)
	assert.Equal(t, []events.Kind{events.Waiting}, storedEvents(t, b))
	assert.EqualValues(t, 1, testkit.Stream(t, b, bus.Work).CachedInfo().State.Msgs, "its timer is set too")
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
	assert.Len(t, storedEvents(t, b), size+1)
	testkit.Until(t, "only a tombstone is left, and no roles", func() bool { return testkit.Stream(t, b, "KV_MUSTER_GANGS").CachedInfo().State.Msgs == 1 })
}

func TestAFinishedGangStaysFinished(t *testing.T) {
	b := testkit.Bus(t)
	s := open(t, b)
	for _, in := range []gang.Input{piece(1, 1), gang.Cancel{}, piece(1, 1)} {
		_, err := s.Apply(t.Context(), ref, in)
		require.NoError(t, err)
	}
	require.NoError(t, testkit.Stream(t, b, "KV_MUSTER_GANGS").Purge(t.Context())) // This is like the tombstone expiring.
	_, err := open(t, b).Apply(t.Context(), ref, piece(1, 1))
	require.NoError(t, err)

	r, err := s.Get(t.Context(), gang.Ref{Queue: gangs.AnyQueue, ID: ref.ID})
	require.NoError(t, err)
	assert.Equal(t, events.StateCancelled, r.State)
	assert.Empty(t, r.Roles[0].Template)
	assert.Len(t, storedEvents(t, b), 2)
}
