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

// half brings one of a gang's two members.
func half(seq uint64, stored time.Time) submissions.Checked {
	return submissions.Checked{ID: ids.Submission(stored, seq), Queue: "q", Seq: seq, Stored: stored, Pieces: []model.Piece{{
		Spec: model.Spec{Queue: "q", Name: "g", Size: 2, MultiPiece: true}, Roles: []model.Role{{Count: 1, Min: 1}},
	}}}
}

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
	require.ErrorIs(t, a.expire(ctx, deadline), bus.ErrBusy)

	checked, err := a.Bus.JetStream().Stream(ctx, bus.Checked)
	require.NoError(t, err)
	require.NoError(t, checked.DeleteMsg(ctx, 3))
	require.NoError(t, a.expire(ctx, deadline), "later submissions do not hold it up")
	failed, err := a.Gangs.Get(ctx, ref)
	require.NoError(t, err)
	assert.Equal(t, events.ReasonAssemblyTimeout, failed.Reason)
}

func TestALatePieceIsRejectedOnceItHasWaitedTooLong(t *testing.T) {
	a := newAssembler(t)
	late := half(2, halfAGang(t, a, time.Nanosecond).Deadline.Add(time.Nanosecond))
	a.patience = time.Hour
	_, err := a.decide(t.Context(), late)
	require.ErrorIs(t, err, bus.ErrBusy)

	a.patience = 0
	decision, err := a.decide(t.Context(), late)
	require.NoError(t, err)
	require.Len(t, decision.Verdict.Errors, 1)
	assert.Contains(t, decision.Verdict.Errors[0].Message, "gang g had passed its assemblyTimeout")
}

// The late pieces wait for the deadline, and the deadline for the piece behind them.
func TestLatePiecesThatFillEveryHandDoNotStopTheQueue(t *testing.T) {
	a := newAssembler(t)
	a.patience = time.Second
	waiting := halfAGang(t, a, time.Nanosecond)
	for seq := range uint64(200) {
		require.NoError(t, submissions.Topic.Send(t.Context(), a.Bus, "q", half(3+seq, waiting.Deadline.Add(time.Nanosecond))))
	}
	require.NoError(t, submissions.Topic.Send(t.Context(), a.Bus, "q", half(2, waiting.Deadline)))

	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() {
		stopped <- a.Bus.Consume(ctx, bus.Consumer{
			Name: "assemble", Stream: bus.Checked, Key: bus.KeyToken(-1), Behind: make(chan struct{}), Handle: a.handle,
		})
	}()
	defer func() {
		stop()
		assert.ErrorIs(t, testkit.Receive(t, stopped), context.Canceled)
	}()
	testkit.Until(t, "every submission is handled", func() bool {
		_, found, err := a.Bus.Oldest(ctx, bus.Checked, submissions.Topic.Subject("q"))
		require.NoError(t, err)
		return !found
	})
	complete, err := a.Gangs.Get(ctx, waiting.Ref())
	require.NoError(t, err)
	assert.Equal(t, events.StateQueued, complete.State)
	assert.Equal(t, []uint64{1, 2}, complete.Arrivals)
}
