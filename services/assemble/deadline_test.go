package assemble

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/bus"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/ids"
	"github.com/muster-scheduler/muster/internal/work"
)

// Replicas of validate, and its retries, pass submissions on in any order.
func TestADeadlineWaitsForAPieceThatALaterSubmissionOvertook(t *testing.T) {
	a, ctx := newAssembler(t), t.Context()
	half := twin(1)
	half.Pieces[0].Spec.Size, half.Pieces[0].Spec.AssemblyTimeout = 2, time.Hour
	require.NoError(t, a.assemble(ctx, half))
	ref := gang.Ref{Queue: "q", ID: ids.Gang(half.ID, 0)}
	waiting, err := a.Store.Get(ctx, ref)
	require.NoError(t, err)
	require.Equal(t, events.StateWaiting, waiting.State)

	for _, after := range []time.Duration{time.Second, time.Minute, -time.Second} {
		require.NoError(t, work.Submissions.Send(ctx, a.Bus, "q", work.Submission{Queue: "q", Stored: waiting.Deadline.Add(after)}))
	}
	require.NoError(t, work.AssemblyDeadlines.Send(ctx, a.Bus, ref.ID, work.Input[gang.Expire]{Gang: ref, Input: gang.Expire{Deadline: waiting.Deadline}}))
	deadline, _, err := a.Bus.Oldest(ctx, bus.Work, work.AssemblyDeadlines.Subject(ref.ID))
	require.NoError(t, err)
	require.ErrorIs(t, a.expire(ctx, deadline), bus.ErrBusy)

	checked, err := a.Bus.JetStream().Stream(ctx, bus.Checked)
	require.NoError(t, err)
	require.NoError(t, checked.DeleteMsg(ctx, 3))
	require.NoError(t, a.expire(ctx, deadline), "later submissions do not hold it up")
	failed, err := a.Store.Get(ctx, ref)
	require.NoError(t, err)
	assert.Equal(t, events.ReasonAssemblyTimeout, failed.Reason)
}
