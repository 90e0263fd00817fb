package kv_test

import (
	"crypto/rand"
	"fmt"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/bus"
	"github.com/muster-scheduler/muster/internal/kv"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func open(t *testing.T) (*bus.Bus, *kv.Bucket) {
	b := testkit.Bus(t)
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
		if seen[key] = true; len(seen) < 100 {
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
