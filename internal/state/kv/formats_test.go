package kv_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestRaisingOneKindsFormatDelaysOnlyThatKind(t *testing.T) {
	b := testkit.Bus(t)
	old := testkit.Buckets(t, b)
	newer := testkit.Buckets(t, testkit.BusWithFormats(t, b, bus.Formats{"MUSTER_GANGS/gang": bus.Format + 1}))
	writeAndRead := func(writer, reader *kv.Bucket, key string) error {
		_, err := writer.Put(t.Context(), key, 1, kv.Version{}, 0)
		require.NoError(t, err)
		_, err = writer.Get(t.Context(), key, new(int))
		require.NoError(t, err)
		_, err = reader.Get(t.Context(), key, new(int))
		return err
	}
	require.ErrorIs(t, writeAndRead(newer.Gangs, old.Gangs, "gang.q.1"), bus.ErrNewerFormat)
	require.NoError(t, writeAndRead(newer.Gangs, old.Gangs, "ended.q.1"), "another kind in the same bucket")
	require.NoError(t, writeAndRead(newer.Finished, old.Finished, "gang.q.1"), "the same key in another bucket")
	require.NoError(t, writeAndRead(old.Gangs, newer.Gangs, "gang.q.2"), "the newer release reads the old format")
}

func TestAKindThatHasNoFormatCannotBeWritten(t *testing.T) {
	_, bucket := open(t)
	_, err := bucket.Put(t.Context(), "unknown.1", 1, kv.Version{}, 0)
	assert.ErrorIs(t, err, bus.ErrUnknownKind)
}
