package gangs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestAReadThatASlowWriteOvertookIsNotRemembered(t *testing.T) {
	b := testkit.Bus(t)
	s := New(b, testkit.Buckets(t, b))
	r := gang.Record{ID: "g", Spec: model.Spec{Queue: "q"}, State: events.StateQueued}
	older, err := s.write(t.Context(), storedRecord{}, r)
	require.NoError(t, err)
	r.State = events.StatePlaced
	newer, err := s.write(t.Context(), older, r)
	require.NoError(t, err)

	s.cache.clear()
	s.cache.put(r.Ref(), newer, time.Now().Add(-cachePeriod))
	s.cache.put(r.Ref(), older, time.Now())
	assert.Nil(t, s.cache.get(r.Ref()))
}
