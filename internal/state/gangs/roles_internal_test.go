package gangs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func openStore(t *testing.T, b *bus.Bus) *Store { return New(b, testkit.Buckets(t, b)) }

// withTemplate returns a new generation of a record, whose one role has a template of about that size.
func withTemplate(id string, generation, bytes int) gang.Record {
	record := gang.Record{ID: id, Spec: model.Spec{Queue: "q"}, State: events.StateQueued}
	record.Generation = generation
	record.Roles = []model.Role{{Count: 1, Min: 1, Template: fmt.Appendf(nil, "%q", strings.Repeat("x", bytes))}}
	return record
}

func countStoredRoles(t *testing.T, b *bus.Bus) int {
	return testkit.CountSubjects(t, b, "KV_MUSTER_GANGS", "$KV.MUSTER_GANGS.roles.>")
}

// assertStoredRoles reads the gang as another process would, with nothing cached.
func assertStoredRoles(t *testing.T, b *bus.Bus, want gang.Record) {
	t.Helper()
	stored, err := openStore(t, b).Get(t.Context(), want.Ref())
	require.NoError(t, err)
	require.Len(t, stored.Roles, 1)
	assert.Len(t, stored.Roles[0].Template, len(want.Roles[0].Template))
}

func TestRolesThatShrinkMoveBackIntoTheRecord(t *testing.T) {
	b := testkit.Bus(t)
	s := openStore(t, b)
	large, err := s.write(t.Context(), storedRecord{}, withTemplate("g", 1, 2*maxInlineTemplateBytes))
	require.NoError(t, err)
	small := withTemplate("g", 2, 10)
	_, err = s.write(t.Context(), large, small)
	require.NoError(t, err)
	assertStoredRoles(t, b, small)
	assert.Zero(t, countStoredRoles(t, b))
}

func TestRolesThatNoRecordNamesAreCollected(t *testing.T) {
	b := testkit.Bus(t)
	s := openStore(t, b)
	live := withTemplate("live", 1, 2*maxInlineTemplateBytes)
	_, err := s.write(t.Context(), storedRecord{}, live)
	require.NoError(t, err)
	newer := openStore(t, testkit.BusWithFormats(t, b, bus.Formats{"MUSTER_GANGS/gang": bus.Format + 1}))
	_, err = newer.write(t.Context(), storedRecord{}, withTemplate("unreadable", 1, 2*maxInlineTemplateBytes))
	require.NoError(t, err)
	for _, orphan := range []string{"roles.live.UNUSED.list", "roles.gone.UNUSED.list"} {
		_, err := s.live.Put(t.Context(), orphan, live.Roles, kv.Version{}, 0)
		require.NoError(t, err)
	}

	require.NoError(t, s.CollectRoles(t.Context(), time.Now().Add(-kv.OrphanAge)))
	assert.Equal(t, 4, countStoredRoles(t, b), "young roles may be those of a live writer")
	require.NoError(t, s.CollectRoles(t.Context(), time.Now().Add(time.Hour)))
	assert.Equal(t, 2, countStoredRoles(t, b))
	assertStoredRoles(t, b, live)
}

func TestAWriterThatStallsJustBeforeItsRecordWritesItsRolesAgain(t *testing.T) {
	b := testkit.Bus(t)
	s, collector := openStore(t, b), openStore(t, b)
	// The writer reads the clock before its roles, before its record, and after its record.
	readings := 0
	s.live.Now = func() time.Time {
		readings++
		if readings == 2 {
			require.NoError(t, collector.CollectRoles(t.Context(), time.Now().Add(time.Hour)))
			require.Zero(t, countStoredRoles(t, b))
		}
		if readings > 2 {
			return time.Now().Add(2 * kv.OrphanAge)
		}
		return time.Now()
	}
	record := withTemplate("g", 1, 2*maxInlineTemplateBytes)
	_, err := s.write(t.Context(), storedRecord{}, record)
	require.NoError(t, err)
	require.Equal(t, 3, readings)
	assertStoredRoles(t, b, record)
}
