package assemble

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
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/submissions"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// half returns a submission with one of a gang's two members.
func half(seq uint64, stored time.Time) submissions.Checked {
	return submissions.Checked{ID: ids.Submission(stored, seq), Queue: "q", Seq: seq, Stored: stored, Pieces: []model.Piece{{
		Spec: model.Spec{Queue: "q", Name: "g", Size: 2, MultiPiece: true}, Roles: []model.Role{{Count: 1, Min: 1}},
	}}}
}

// halfAGang creates a gang that waits for its second member.
func halfAGang(t *testing.T, a assembler, timeout time.Duration) *gang.Record {
	first := half(1, time.Now())
	first.Pieces[0].Spec.AssemblyTimeout = timeout
	require.NoError(t, a.assemble(t.Context(), first))
	waiting, err := a.Gangs.Get(t.Context(), gang.Ref{Queue: "q", ID: ids.Gang(first.ID, 0)})
	require.NoError(t, err)
	require.Equal(t, events.StateWaiting, waiting.State)
	return &waiting
}

// Replicas of validate, and its retries, pass submissions on in any order.
func TestADeadlineWaitsForAPieceThatALaterSubmissionOvertook(t *testing.T) {
	a, ctx := newAssembler(t), t.Context()
	waiting := halfAGang(t, a, time.Hour)
	ref := waiting.Ref()

	for _, after := range []time.Duration{time.Second, time.Minute, -time.Second} {
		require.NoError(t, submissions.Topic.Send(ctx, a.Bus, "q", submissions.Checked{Queue: "q", Stored: waiting.Deadline.Add(after)}))
	}
	require.NoError(t, gangs.AssemblyDeadlines.Send(ctx, a.Bus, ref.ID, gang.Command[gang.Expire]{Gang: ref, Input: gang.Expire{Deadline: waiting.Deadline}}))
	deadline, _, err := a.Bus.Oldest(ctx, bus.Work, gangs.AssemblyDeadlines.Subject(ref.ID))
	require.NoError(t, err)
	require.ErrorIs(t, a.handleDeadline(ctx, deadline), bus.ErrBusy)

	checked, err := a.Bus.JetStream().Stream(ctx, bus.Checked)
	require.NoError(t, err)
	require.NoError(t, checked.DeleteMsg(ctx, 3))
	require.NoError(t, a.handleDeadline(ctx, deadline), "later submissions do not hold it up")
	failed, err := a.Gangs.Get(ctx, ref)
	require.NoError(t, err)
	assert.Equal(t, events.ReasonAssemblyTimeout, failed.Reason)
}

// serve runs the whole service until the test ends.
func serve(t *testing.T, a assembler) {
	testkit.Background(t, func(ctx context.Context) { Run(ctx, a.Env, a.intake) })
}

func awaitAllHandled(t *testing.T, a assembler) {
	testkit.Until(t, "every submission is handled", func() bool { return testkit.Stream(t, a.Bus, bus.Checked).CachedInfo().State.Msgs == 0 })
}

// sendLatePieces sends pieces that were stored just after the gang's deadline. Their sequences begin at 3.
func sendLatePieces(t *testing.T, a assembler, waiting *gang.Record, count uint64) {
	for i := range count {
		require.NoError(t, submissions.Topic.Send(t.Context(), a.Bus, "q", half(3+i, waiting.Deadline.Add(time.Nanosecond))))
	}
}

// The late pieces are more than the consumer may hold. They wait for the deadline, and the deadline for the piece behind them.
func TestLatePiecesThatFillEveryHandDoNotStopTheQueue(t *testing.T) {
	t.Parallel()
	a := newAssembler(t)
	waiting := halfAGang(t, a, time.Nanosecond)
	sendLatePieces(t, a, waiting, 200)
	require.NoError(t, submissions.Topic.Send(t.Context(), a.Bus, "q", half(2, waiting.Deadline)))

	serve(t, a)
	awaitAllHandled(t, a)
	complete, err := a.Gangs.Get(t.Context(), waiting.Ref())
	require.NoError(t, err)
	assert.Equal(t, events.StateQueued, complete.State)
	assert.Equal(t, []uint64{1, 2}, complete.Arrivals)
}

// The test acts as validate, which has passed on the late pieces while it retried an earlier submission.
func TestLatePiecesThatFillTheQueuesRoomDoNotKeepAnEarlierPieceOut(t *testing.T) {
	t.Parallel()
	a, ctx := newAssembler(t), t.Context()
	ack, err := a.Bus.JetStream().Publish(ctx, events.SubmitSubject("q"), nil)
	require.NoError(t, err)
	unchecked, _, err := a.Bus.Oldest(ctx, bus.Submissions, events.SubmitSubject("q"))
	require.NoError(t, err)
	waiting := halfAGang(t, a, time.Nanosecond)
	limit := testkit.Stream(t, a.Bus, bus.Checked).CachedInfo().Config.MaxMsgsPerSubject
	sendLatePieces(t, a, waiting, uint64(limit))
	serve(t, a)

	require.NoError(t, submissions.Topic.Send(ctx, a.Bus, "q", half(2, unchecked.Stored)))
	require.NoError(t, a.Bus.Stream(bus.Submissions).DeleteMsg(ctx, ack.Sequence))
	awaitAllHandled(t, a)
	complete, err := a.Gangs.Get(ctx, waiting.Ref())
	require.NoError(t, err)
	assert.Equal(t, []uint64{1, 2}, complete.Arrivals)
}

func TestALatePieceBeginsTheNextGangOnceTheOldOneHasFailed(t *testing.T) {
	a, ctx := newAssembler(t), t.Context()
	waiting := halfAGang(t, a, time.Nanosecond)
	late := half(2, waiting.Deadline.Add(time.Nanosecond))
	late.Pieces[0].Spec.AssemblyTimeout = time.Hour
	_, err := a.decide(ctx, late)
	require.ErrorIs(t, err, bus.ErrBusy)

	require.NoError(t, submissions.Topic.Send(ctx, a.Bus, "q", late))
	serve(t, a)
	awaitAllHandled(t, a)
	old, err := a.Gangs.Get(ctx, waiting.Ref())
	require.NoError(t, err)
	assert.Equal(t, events.ReasonAssemblyTimeout, old.Reason)
	next, err := a.Gangs.Get(ctx, gang.Ref{Queue: "q", ID: ids.Gang(late.ID, 0)})
	require.NoError(t, err)
	assert.Equal(t, events.StateWaiting, next.State)
	assert.Equal(t, []uint64{2}, next.Arrivals)
}
