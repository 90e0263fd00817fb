package testenv

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestLiveKeysAreThoseThatMatchAndHaveAValue(t *testing.T) {
	js, err := jetstream.New(testkit.Connect(t, testkit.Server(t, t.TempDir(), -1).ClientURL()))
	require.NoError(t, err)
	bucket, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: LiveBucket})
	require.NoError(t, err)
	for _, key := range []string{"gang.b", "gang.deleted", "gang.a", "ended.c"} {
		_, err := bucket.PutString(t.Context(), key, "{}")
		require.NoError(t, err)
	}
	require.NoError(t, bucket.Delete(t.Context(), "gang.deleted"))

	env := &Env{JS: js}
	keys, err := env.LiveKeys(t.Context(), "gang.>")
	require.NoError(t, err)
	require.Equal(t, []string{"gang.a", "gang.b"}, keys)
}
