package intake_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func open(t *testing.T, b *bus.Bus) *intake.Store {
	buckets := testkit.Buckets(t, b)
	return intake.New(b, buckets.Intake, gangs.New(b, buckets))
}

// A ticket whose decision is gone would block every submission that needs the ticket.
func TestADecisionIsNotTrimmedWhileItsTicketsAreInANewerFormat(t *testing.T) {
	b := testkit.Bus(t)
	old := open(t, b)
	newer := open(t, testkit.BusWithFormats(t, b, bus.Formats{"MUSTER_INTAKE/client": bus.Format + 1}))
	accept := func(s *intake.Store, queue string, seq uint64) string {
		id := ids.Submission(time.Now(), seq)
		require.NoError(t, s.PutTicket(t.Context(), intake.Ticket{Key: intake.ClientKey(queue, "c"), Submission: id}))
		_, err := s.Decide(t.Context(), id, intake.Decision{Verdict: events.Verdict{Queue: queue}})
		require.NoError(t, err)
		return id
	}
	kept, trimmed := accept(newer, "a", 1), accept(old, "b", 2)

	require.NoError(t, old.Trimmer.Trim(t.Context(), bus.Usage{}, 1<<30))
	_, err := old.Decision(t.Context(), "a", kept)
	require.NoError(t, err)
	_, err = old.Decision(t.Context(), "b", trimmed)
	assert.ErrorIs(t, err, kv.ErrNotFound)
}
