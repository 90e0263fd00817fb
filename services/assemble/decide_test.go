package assemble

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/store"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func newAssembler(t *testing.T) assembler {
	b := testkit.Bus(t)
	s, err := store.Open(t.Context(), b)
	require.NoError(t, err)
	return assembler{Env: &service.Env{Bus: b, Store: s}}
}

// twin is one of several copies of a submission.
func twin(seq uint64) work.Submission {
	return work.Submission{ID: ids.Submission(time.Now(), seq), Queue: "q", Seq: seq, Source: "/test", EventID: "once", Pieces: []model.Piece{{
		Spec: model.Spec{Queue: "q", Name: "g", Size: 1, MultiPiece: true}, Roles: []model.Role{{Count: 1, Min: 1}}, ClientIDs: []string{"c"},
	}}}
}

// refusing has read the submission's tickets, and then found a reason to reject it.
func refusing(t *testing.T, a assembler, s work.Submission) *draft {
	d := &draft{store: a.Store, submission: s, others: map[string]store.Decision{}}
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
	key := store.NameKey("q", "g")
	require.NoError(t, a.Store.Take(t.Context(), store.Ticket{Key: key, Submission: s.ID}))
	rejection, err := refusing(t, a, s).commit(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, events.Rejected, rejection.Verdict.Kind())

	require.NoError(t, a.assemble(t.Context(), s))
	ticket, err := a.Store.Ticket(t.Context(), key)
	require.NoError(t, err)
	assert.Empty(t, ticket.Submission)
}
