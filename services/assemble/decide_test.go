package assemble

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/lease"
	"github.com/muster-scheduler/muster/internal/state/submissions"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func newAssembler(t *testing.T) assembler {
	b := testkit.Bus(t)
	buckets := testkit.Buckets(t, b)
	records := gangs.New(b, buckets)
	env := &service.Env{Name: "assemble", Holder: "test", Bus: b, Gangs: records, Leases: lease.New(buckets.Control), Log: testkit.Log(t)}
	return assembler{Env: env, intake: intake.New(b, buckets.Intake, records)}
}

// copyOfSubmission returns the same submission each time, as if it had been published again with that sequence.
func copyOfSubmission(seq uint64) submissions.Checked {
	return submissions.Checked{ID: ids.Submission(time.Now(), seq), Queue: "q", Seq: seq, Source: "/test", EventID: "once", Pieces: []model.Piece{{
		Spec: model.Spec{Queue: "q", Name: "g", Size: 1, MultiPiece: true}, Roles: []model.Role{{Count: 1, Min: 1}}, ClientIDs: []string{"c"},
	}}}
}

// rejectingDraft returns a draft that has read the submission's tickets, and has then found a cause to reject it.
func rejectingDraft(t *testing.T, a assembler, s submissions.Checked) *draft {
	d := a.newDraft(s)
	require.NoError(t, d.decidePieces(t.Context()))
	d.Verdict.Errors = []events.Fault{{Message: "the gang is placed"}}
	return d
}

func TestACopyThatRacesItsTwinIsADuplicateAndNotRejected(t *testing.T) {
	a, late := newAssembler(t), copyOfSubmission(1)
	d := rejectingDraft(t, a, late)
	require.NoError(t, a.assemble(t.Context(), copyOfSubmission(2)))

	_, err := d.commit(t.Context())
	require.ErrorIs(t, err, bus.ErrBusy)
	again, err := a.decide(t.Context(), late)
	require.NoError(t, err)
	assert.True(t, again.Verdict.Duplicate)
}

func TestARejectionFreesTheTicketsOfAnInterruptedDelivery(t *testing.T) {
	a, s := newAssembler(t), copyOfSubmission(1)
	key := intake.NameKey("q", "g")
	require.NoError(t, a.intake.PutTicket(t.Context(), intake.Ticket{Key: key, Submission: s.ID}))
	rejection, err := rejectingDraft(t, a, s).commit(t.Context())
	require.NoError(t, err)
	require.Equal(t, events.Rejected, rejection.Verdict.Kind())

	require.NoError(t, a.assemble(t.Context(), s))
	ticket, err := a.intake.Ticket(t.Context(), key)
	require.NoError(t, err)
	assert.Empty(t, ticket.Submission)
}

// submitted returns a submission with a CloudEvent id, and with the given pieces.
func submitted(seq uint64, eventID string, pieces ...model.Piece) submissions.Checked {
	now := time.Now()
	return submissions.Checked{ID: ids.Submission(now, seq), Queue: "q", Seq: seq, Stored: now, Source: "/test", EventID: eventID, Pieces: pieces}
}

// member returns a piece with one member of a gang with that name and size.
func member(name string, size int, clientID string) model.Piece {
	return model.Piece{
		Spec:      model.Spec{Queue: "q", Name: name, Size: size, MultiPiece: true, AssemblyTimeout: time.Hour},
		Roles:     []model.Role{{Count: 1, Min: 1}},
		ClientIDs: []string{clientID},
	}
}

func verdictOf(t *testing.T, a assembler, s submissions.Checked) events.Verdict {
	require.NoError(t, a.assemble(t.Context(), s))
	decision, err := a.intake.Decision(t.Context(), s.Queue, s.ID)
	require.NoError(t, err)
	return decision.Verdict
}

// startGang creates a gang of one with that name, and places it.
func startGang(t *testing.T, a assembler, seq uint64, name string) gang.Ref {
	ref := gang.Ref{Queue: "q", ID: verdictOf(t, a, submitted(seq, name, member(name, 1, name))).Gangs[0].ID}
	placed, err := a.Gangs.Apply(t.Context(), ref, gang.Place{Attempt: 1, Slots: []gang.Slot{{Cluster: "c", Node: "n"}}})
	require.NoError(t, err)
	require.Equal(t, events.StatePlaced, placed.State)
	return ref
}

func TestASubmissionWhoseGangIDIsInUseIsAcceptedOnceThatGangHasEnded(t *testing.T) {
	a := newAssembler(t)
	started := startGang(t, a, 1, "g")
	rejected := verdictOf(t, a, submitted(2, "again", member("g", 1, "second")))
	assert.Equal(t, events.ReasonGangIDInUse, rejected.Reason)
	require.Len(t, rejected.Errors, 1)
	assert.Contains(t, rejected.Errors[0].Message, "cannot submit to gang that has running jobs")

	_, err := a.Gangs.Apply(t.Context(), started, gang.Cancel{})
	require.NoError(t, err)
	assert.Equal(t, events.ReasonGangIDInUse, verdictOf(t, a, submitted(3, "again", member("g", 1, "second"))).Reason, "it is still stopping")
	stopped := gang.Report{Attempt: 1, Changes: []gang.Change{{Status: gang.Status{State: events.MemberStopped}}}}
	ended, err := a.Gangs.Apply(t.Context(), started, stopped)
	require.NoError(t, err)
	require.True(t, ended.State.Final(), ended.State)
	accepted := verdictOf(t, a, submitted(4, "again", member("g", 1, "second")))
	require.Equal(t, events.Accepted, accepted.Kind())
	assert.False(t, accepted.Duplicate)
	assert.Empty(t, accepted.Reason)
	assert.NotEqual(t, started.ID, accepted.Gangs[0].ID)
}

func TestOnlyARejectionWithNoFaultOfTheFileSaysThatTheGangIDIsInUse(t *testing.T) {
	a := newAssembler(t)
	startGang(t, a, 1, "started")
	verdictOf(t, a, submitted(2, "", member("queued", 1, "")))
	verdictOf(t, a, submitted(3, "", member("waiting", 2, "")))

	inUse, disagrees := member("started", 1, ""), member("waiting", 3, "")
	cases := []struct {
		name   string
		pieces []model.Piece
		reason events.Reason
	}{
		{"a started gang, beside a good piece", []model.Piece{member("new", 1, ""), inUse}, events.ReasonGangIDInUse},
		{"a complete gang that is still in line", []model.Piece{member("queued", 1, "")}, events.ReasonGangIDInUse},
		{"a disagreement with a gang in line", []model.Piece{member("queued", 2, "")}, ""},
		{"a disagreement with a waiting gang", []model.Piece{disagrees}, ""},
		{"a fault after a started gang", []model.Piece{inUse, disagrees}, ""},
		{"a fault before a started gang", []model.Piece{disagrees, inUse}, ""},
		{"a fault beyond the errors that are listed", append(slices.Repeat([]model.Piece{inUse}, maxErrors), disagrees), ""},
	}
	for i, c := range cases {
		verdict := verdictOf(t, a, submitted(uint64(10+i), "", c.pieces...))
		assert.Equal(t, events.Rejected, verdict.Kind(), c.name)
		assert.Equal(t, c.reason, verdict.Reason, c.name)
	}
}
