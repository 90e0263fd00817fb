package kv_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// twoChunks returns a value that is stored as two chunks.
func twoChunks() []byte {
	value := make([]byte, 300<<10)
	_, _ = rand.Read(value)
	return value
}

func countChunks(t *testing.T, b *bus.Bus, bucket string) int {
	return testkit.CountSubjects(t, b, "KV_"+bucket, "$KV."+bucket+".chunk.>")
}

// collectAll collects as if every chunk were old enough.
func collectAll(t *testing.T, b *bus.Bus) {
	require.NoError(t, kv.CollectChunks(t.Context(), b.JetStream(), time.Now().Add(time.Hour)))
}

func publish(t *testing.T, b *bus.Bus, subject string, header nats.Header) {
	_, err := b.JetStream().PublishMsg(t.Context(), &nats.Msg{Subject: subject, Header: header, Data: []byte("1")})
	require.NoError(t, err)
}

func TestChunksThatNoValueNamesAreCollectedFromEveryBucket(t *testing.T) {
	b := testkit.Bus(t)
	buckets := testkit.Buckets(t, b)
	collectAll(t, b) // MUSTER_SIMULATED does not exist yet.
	simulated, err := kv.Open(t.Context(), b, "MUSTER_SIMULATED", 4, 0)
	require.NoError(t, err)

	for _, c := range []struct {
		bucket     *kv.Bucket
		name, kind string
	}{
		{buckets.Gangs, "MUSTER_GANGS", "gang"},
		{buckets.Finished, "MUSTER_FINISHED", "gang"},
		{buckets.Intake, "MUSTER_INTAKE", "parked"},
		{buckets.Control, "MUSTER_CONTROL", "nodes"},
		{simulated, "MUSTER_SIMULATED", "ran"},
	} {
		prefix, value := "$KV."+c.name+".", twoChunks()
		for _, key := range []string{c.kind + ".kept", c.kind + ".replaced"} {
			_, err := c.bucket.Put(t.Context(), key, value, kv.Version{}, 0)
			require.NoError(t, err)
		}
		// These are the writes of writers that died before their next step.
		publish(t, b, prefix+c.kind+".replaced", nats.Header{"Nats-Rollup": {"sub"}})
		publish(t, b, prefix+"chunk."+c.kind+".kept.UNUSED.0", nil)
		publish(t, b, prefix+"chunk."+c.kind+".missing.UNUSED.0", nil)

		require.NoError(t, kv.CollectChunks(t.Context(), b.JetStream(), time.Now().Add(-kv.OrphanAge)))
		assert.Equal(t, 6, countChunks(t, b, c.name), "young chunks may be those of a live writer")
		collectAll(t, b)
		assert.Equal(t, 2, countChunks(t, b, c.name), c.name)
		kept, _, err := kv.Find[[]byte](t.Context(), c.bucket, c.kind+".kept")
		require.NoError(t, err)
		assert.Equal(t, value, kept)
	}
}

func TestTheChunksOfAValueInANewerFormatAreNotCollected(t *testing.T) {
	b := testkit.Bus(t)
	testkit.Buckets(t, b)
	publish(t, b, "$KV.MUSTER_CONTROL.chunk.nodes.c.NAME.0", nil)
	publish(t, b, "$KV.MUSTER_CONTROL.nodes.c", nats.Header{"Muster-Format": {"1000"}})
	collectAll(t, b)
	assert.Equal(t, 1, countChunks(t, b, "MUSTER_CONTROL"))
}

// stallingClock returns a clock for one write. The writer reads it before its chunks, before its value, and after its value.
// The chunks are collected during the second reading. The readings after the one with the given number are hours later.
func stallingClock(t *testing.T, b *bus.Bus, stallAfter int) func() time.Time {
	readings := 0
	return func() time.Time {
		readings++
		if readings == 2 {
			require.Equal(t, 2, countChunks(t, b, "MUSTER_CONTROL"))
			collectAll(t, b)
			require.Zero(t, countChunks(t, b, "MUSTER_CONTROL"))
		}
		if readings > stallAfter {
			return time.Now().Add(2 * kv.OrphanAge)
		}
		return time.Now()
	}
}

func TestAWriterThatStallsBeforeItsLastCheckWritesNoValue(t *testing.T) {
	b := testkit.Bus(t)
	bucket := testkit.Buckets(t, b).Control
	bucket.Now = stallingClock(t, b, 1)
	_, err := bucket.Put(t.Context(), "nodes.c", twoChunks(), kv.Version{}, 0)
	require.Error(t, err)
	_, err = bucket.Get(t.Context(), "nodes.c", new([]byte))
	assert.ErrorIs(t, err, kv.ErrNotFound)
}

func TestAWriterThatStallsAfterItsLastCheckWritesItsChunksAgain(t *testing.T) {
	b := testkit.Bus(t)
	bucket, value := testkit.Buckets(t, b).Control, twoChunks()
	bucket.Now = stallingClock(t, b, 2)
	_, err := bucket.Put(t.Context(), "nodes.c", value, kv.Version{}, 0)
	require.NoError(t, err)
	collectAll(t, b)
	stored, _, err := kv.Find[[]byte](t.Context(), bucket, "nodes.c")
	require.NoError(t, err)
	assert.Equal(t, value, stored)
}
