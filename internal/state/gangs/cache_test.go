package gangs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// whole returns the only piece of a gang of one.
func whole(ref gang.Ref, name string) gang.AddPiece {
	return gang.AddPiece{ID: ref.ID, Arrival: 1, Spec: model.Spec{Queue: ref.Queue, Name: name, Size: 1}, Roles: []model.Role{{Count: 1, Min: 1}}}
}

var place = gang.Place{Attempt: 1, Slots: []gang.Slot{{Cluster: "c", Node: "n"}}}

func apply(t *testing.T, s *gangs.Store, ref gang.Ref, in gang.Input) gang.Record {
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
	assert.Equal(t, []events.Kind{events.Queued, events.Cancelled}, storedEvents(t, b))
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
	assert.Equal(t, []events.Kind{events.Queued, events.Cancelled}, storedEvents(t, b))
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
