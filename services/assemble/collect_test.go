package assemble

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/submissions"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// collectAll collects as if everything were old enough.
func collectAll(t *testing.T, a assembler) {
	require.NoError(t, a.collectOrphans(t.Context(), time.Now().Add(time.Hour)))
}

// park parks a value for a submission that was stored at the given time, and returns that submission.
func park(t *testing.T, a assembler, stored time.Time, seq uint64) submissions.Checked {
	s := submissions.Checked{ID: ids.Submission(stored, seq), Queue: "q", Seq: seq, Stored: stored}
	require.NoError(t, a.intake.Park(t.Context(), s.ID, "value"))
	return s
}

func isParked(t *testing.T, a assembler, id string) bool {
	err := a.intake.Parked(t.Context(), id, new(string))
	if err != nil {
		require.ErrorIs(t, err, kv.ErrNotFound)
	}
	return err == nil
}

func TestAParkedValueIsCollectedOnlyIfNoMessageNamesIt(t *testing.T) {
	a, ctx, yesterday := newAssembler(t), t.Context(), time.Now().Add(-24*time.Hour)
	neverSent := park(t, a, yesterday, 1)
	roster := park(t, a, yesterday, 2)
	require.NoError(t, work.Rosters.Send(ctx, a.Bus, "workload", work.RosterMessage{Parked: roster.ID}))
	checked := park(t, a, yesterday.Add(time.Hour), 3)
	require.NoError(t, submissions.Topic.Send(ctx, a.Bus, "q", checked))

	require.NoError(t, a.collectOrphans(ctx, time.Now().Add(-kv.OrphanAge)))
	assert.True(t, isParked(t, a, neverSent.ID), "its sender may be alive")
	collectAll(t, a)
	assert.False(t, isParked(t, a, neverSent.ID))
	assert.True(t, isParked(t, a, roster.ID))
	assert.True(t, isParked(t, a, checked.ID))
}

func TestTheParkedValueOfAStalledValidatorIsNotCollected(t *testing.T) {
	a := newAssembler(t)
	_, err := a.Bus.JetStream().Publish(t.Context(), events.SubmitSubject("q"), nil)
	require.NoError(t, err)
	unchecked, _, err := a.Bus.Oldest(t.Context(), bus.Submissions, events.SubmitSubject("q"))
	require.NoError(t, err)
	s := park(t, a, unchecked.Stored, unchecked.Seq)
	collectAll(t, a)
	assert.True(t, isParked(t, a, s.ID))
}

func TestTheParkedValueOfADeadLetterIsNotCollected(t *testing.T) {
	a := newAssembler(t)
	s := park(t, a, time.Now(), 1)
	require.NoError(t, submissions.Topic.Send(t.Context(), a.Bus, "q", s))
	failForGood := func(context.Context, bus.Message) error { return bus.Permanent(assert.AnError) }
	testkit.Background(t, func(ctx context.Context) {
		_ = a.Bus.Consume(ctx, bus.Consumer{Name: "assemble", Stream: bus.Checked, Handle: failForGood})
	})
	awaitAllHandled(t, a)
	collectAll(t, a)
	assert.True(t, isParked(t, a, s.ID))

	require.NoError(t, a.Bus.Stream(bus.DeadLetters).Purge(t.Context()))
	collectAll(t, a)
	assert.False(t, isParked(t, a, s.ID))
}

func TestAValueThatIsParkedAgainDuringACollectionStays(t *testing.T) {
	a := newAssembler(t)
	s := park(t, a, time.Now(), 1)
	parkAgain := func(ctx context.Context, id string) (bool, error) { return false, a.intake.Park(ctx, id, "another") }
	require.NoError(t, a.intake.CollectParked(t.Context(), time.Now().Add(time.Hour), parkAgain))
	var value string
	require.NoError(t, a.intake.Parked(t.Context(), s.ID, &value))
	assert.Equal(t, "value", value)
}

func TestOrphanedRolesAndChunksAreCollected(t *testing.T) {
	a := newAssembler(t)
	for _, key := range []string{"roles.gang.UNUSED.list", "chunk.gang.q.gang.UNUSED.0"} {
		_, err := a.Bus.JetStream().Publish(t.Context(), "$KV.MUSTER_GANGS."+key, nil)
		require.NoError(t, err)
	}
	collectAll(t, a)
	assert.Zero(t, testkit.Stream(t, a.Bus, "KV_MUSTER_GANGS").CachedInfo().State.Msgs)
}
