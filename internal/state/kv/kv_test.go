package kv_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// testFormats has the kinds that these tests write.
var testFormats = bus.Formats{"TEST/k": 1, "TEST/n": 1, "TEST/stays": 1, "TEST/filler": 1}

func open(t *testing.T) (*bus.Bus, *kv.Bucket) {
	b := testkit.Bus(t)
	b.Formats = testFormats
	bucket, err := kv.Open(t.Context(), b, "TEST", 10, 0)
	require.NoError(t, err)
	return b, bucket
}

func TestUpdatesAreAtomic(t *testing.T) {
	_, bucket := open(t)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 20 {
				_, err := kv.Update(t.Context(), bucket, "n", 0, func(n *int) bool { *n++; return true })
				assert.NoError(t, err)
			}
		})
	}
	writers.Wait()
	n, _, err := kv.Find[int](t.Context(), bucket, "n")
	require.NoError(t, err)
	assert.Equal(t, 160, n)
}

func TestALargeValueLeavesNoChunks(t *testing.T) {
	b, bucket := open(t)
	large := make([]byte, 3<<20)
	_, _ = rand.Read(large)
	first, err := bucket.Put(t.Context(), "k", large, kv.Version{}, 0)
	require.NoError(t, err)
	_, err = bucket.Put(t.Context(), "k", large, kv.Version{}, 0)
	require.ErrorIs(t, err, kv.ErrConflict)
	got, _, err := kv.Find[[]byte](t.Context(), bucket, "k")
	require.NoError(t, err)
	require.Equal(t, large, got)

	require.NoError(t, bucket.Delete(t.Context(), "k", first))
	stream, err := b.JetStream().Stream(t.Context(), "KV_TEST")
	require.NoError(t, err)
	assert.EqualValues(t, 1, stream.CachedInfo().State.Msgs, "only the marker is left")
	assert.False(t, stream.CachedInfo().Config.AllowDirect, "direct reads can be stale")
	_, err = bucket.Put(t.Context(), "k", 1, kv.Version{}, 0)
	assert.ErrorIs(t, err, kv.ErrConflict, "a stalled writer cannot bring it back")
}

func TestScanMissesNoKeyThatIsRewritten(t *testing.T) {
	_, bucket := open(t)
	const keys = 1200
	touch := func(i int) {
		_, err := kv.Update(t.Context(), bucket, fmt.Sprint("k.", i), 0, func(*int) bool { return true })
		require.NoError(t, err)
	}
	for i := range keys {
		touch(i)
	}
	seen := map[string]bool{}
	require.NoError(t, kv.Scan(t.Context(), bucket, "k.*", func(key string, _ int) error {
		seen[key] = true
		if len(seen) < 100 {
			touch(keys - len(seen))
		}
		return nil
	}))
	assert.Len(t, seen, keys)
}

func TestANewerFormatIsNotRead(t *testing.T) {
	b, bucket := open(t)
	_, err := b.JetStream().PublishMsg(t.Context(), &nats.Msg{
		Subject: "$KV.TEST.k", Data: []byte("1"), Header: nats.Header{"Muster-Format": {fmt.Sprint(bus.Format + 1)}},
	})
	require.NoError(t, err)
	_, err = kv.Update(t.Context(), bucket, "k", 0, func(*int) bool { return true })
	assert.ErrorIs(t, err, bus.ErrNewerFormat)
}

func TestRemovingMarkersFreesTheirRoomAndKeepsValues(t *testing.T) {
	b, bucket := open(t)
	_, err := bucket.Put(t.Context(), "k.stays", 1, kv.Version{}, 0)
	require.NoError(t, err)
	before, err := b.Measure(t.Context(), bucket.Stream())
	require.NoError(t, err)

	var revision uint64
	for _, key := range []string{"k.first", "k.second"} {
		version, err := bucket.Put(t.Context(), key, 1, kv.Version{}, 0)
		require.NoError(t, err)
		require.NoError(t, bucket.Drop(t.Context(), key, version))
		require.NoError(t, bucket.RemoveMarkers(t.Context(), "k.*", &revision))

		after, err := b.Measure(t.Context(), bucket.Stream())
		require.NoError(t, err)
		assert.Equal(t, before.Bytes, after.Bytes)
		_, err = bucket.Put(t.Context(), key, 2, version, 0)
		require.ErrorIs(t, err, kv.ErrConflict, "a stalled writer")
	}
}

// With no index, as after a kill, the server rebuilds a bucket from every message that is still in its files.
func TestADroppedKeyDoesNotReturnAfterACrash(t *testing.T) {
	t.Run("its marker expired", func(t *testing.T) { crashAfterADrop(t, func(*kv.Bucket) error { return nil }) })
	t.Run("its marker was removed", func(t *testing.T) {
		crashAfterADrop(t, func(bucket *kv.Bucket) error { return bucket.RemoveMarkers(t.Context(), "k", new(uint64)) })
	})
}

func crashAfterADrop(t *testing.T, afterDrop func(*kv.Bucket) error) {
	t.Parallel()
	dir := t.TempDir()
	reopen := func() (*server.Server, *kv.Bucket) {
		s := testkit.Server(t, dir, -1)
		b, err := bus.Open(t.Context(), testkit.Connect(t, s.ClientURL()), bus.Sizing{Replicas: 1, Bytes: 12 << 20}, testkit.Log(t), nil)
		require.NoError(t, err)
		b.Formats = testFormats
		bucket, err := kv.Open(t.Context(), b, "TEST", 1, 0) // The bucket is so small that each of its files holds 32 kB.
		require.NoError(t, err)
		return s, bucket
	}
	s, bucket := reopen()
	put := func(key string, size int, old kv.Version) kv.Version {
		version, err := bucket.Put(t.Context(), key, strings.Repeat("x", size), old, 0)
		require.NoError(t, err)
		return version
	}
	put("stays", 20_000, kv.Version{})
	version := put("k", 10, kv.Version{})
	filler := put("filler", 20_000, kv.Version{})
	require.NoError(t, bucket.Drop(t.Context(), "k", put("k", 10, version)))
	require.NoError(t, afterDrop(bucket))
	testkit.Until(t, "the marker has gone", func() bool {
		_, version, err := kv.Find[string](t.Context(), bucket, "k")
		return err == nil && version == kv.Version{}
	})
	put("filler", 20_000, filler) // This empties the file that had the marker.
	s.Shutdown()
	s.WaitForShutdown()
	indexes, err := filepath.Glob(filepath.Join(dir, "jetstream/*/streams/KV_TEST/msgs/index.db"))
	require.NoError(t, err)
	require.Len(t, indexes, 1)
	require.NoError(t, os.Remove(indexes[0]))

	_, bucket = reopen()
	_, err = bucket.Get(t.Context(), "k", new(string))
	assert.ErrorIs(t, err, kv.ErrNotFound)
}
