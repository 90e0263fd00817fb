package intake_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestANameLastsAsLongAsItsGang(t *testing.T) {
	b := testkit.Bus(t)
	buckets := testkit.Buckets(t, b)
	records := gangs.New(b, buckets)
	s := intake.New(b, buckets.Intake, records)
	ref := gang.Ref{Queue: "q", ID: ids.Gang(ids.Submission(time.Now(), 1), 0)}
	piece := gang.AddPiece{
		ID: ref.ID, Arrival: 1, Spec: model.Spec{Queue: ref.Queue, Name: "g", Size: 1, MultiPiece: true}, Roles: []model.Role{{Count: 1, Min: 1}},
	}
	newest := func() string {
		require.NoError(t, s.DeleteExpiredNames(t.Context()))
		ticket, err := s.Ticket(t.Context(), intake.NameKey("q", "g"))
		require.NoError(t, err)
		return ticket.Newest
	}
	for _, in := range []gang.Input{piece, gang.Cancel{}} {
		_, err := records.Apply(t.Context(), ref, in)
		require.NoError(t, err)
		require.NoError(t, s.SettleName(t.Context(), "submission", piece))
		assert.Equal(t, ref.ID, newest())
	}
	require.NoError(t, testkit.Stream(t, b, "KV_MUSTER_FINISHED").Purge(t.Context()))
	assert.Empty(t, newest())
}
