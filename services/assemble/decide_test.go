package assemble

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/submissions"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func newAssembler(t *testing.T) assembler {
	b := testkit.Bus(t)
	buckets := testkit.Buckets(t, b)
	records := gangs.New(b, buckets)
	return assembler{Env: &service.Env{Bus: b, Gangs: records}, intake: intake.New(b, buckets.Intake, records)}
}

// twin is one of several copies of a submission.
func twin(seq uint64) submissions.Checked {
	return submissions.Checked{ID: ids.Submission(time.Now(), seq), Queue: "q", Seq: seq, Source: "/test", EventID: "once", Pieces: []model.Piece{{
		Spec: model.Spec{Queue: "q", Name: "g", Size: 1, MultiPiece: true}, Roles: []model.Role{{Count: 1, Min: 1}}, ClientIDs: []string{"c"},
	}}}
}

// refusing has read the submission's tickets, and then found a reason to reject it.
func refusing(t *testing.T, a assembler, s submissions.Checked) *draft {
	d := &draft{intake: a.intake, gangs: a.Gangs, submission: s, others: map[string]intake.Decision{}}
	require.NoError(t, d.write(t.Context()))
	d.Verdict.Queue, d.Verdict.Errors = s.Queue, []events.Fault{{Message: "the gang is placed"}}
	return d
}

func TestACopyThatRacesItsTwinIsADuplicateAndNotRejected(t *testing.T) {
	a, late := newAssembler(t), twin(1)
	d := refusing(t, a, late)
	require.NoError(t, a.assemble(t.Context(), twin(2)))

	_, err := d.commit(t.Context(), nil)
	require.ErrorIs(t, err, bus.ErrBusy)
	again, err := a.decide(t.Context(), late)
	require.NoError(t, err)
	assert.True(t, again.Verdict.Duplicate)
}

func TestARejectionFreesTheTicketsOfAnInterruptedDelivery(t *testing.T) {
	a, s := newAssembler(t), twin(1)
	key := intake.NameKey("q", "g")
	require.NoError(t, a.intake.Take(t.Context(), intake.Ticket{Key: key, Submission: s.ID}))
	rejection, err := refusing(t, a, s).commit(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, events.Rejected, rejection.Verdict.Kind())

	require.NoError(t, a.assemble(t.Context(), s))
	ticket, err := a.intake.Ticket(t.Context(), key)
	require.NoError(t, err)
	assert.Empty(t, ticket.Submission)
}
