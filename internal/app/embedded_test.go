package app_test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestAnEmbeddedStoreIsSyncedOrInMemoryAsAsked(t *testing.T) {
	for name, c := range map[string]struct {
		options app.Options
		storage jetstream.StorageType
	}{
		"synced":    {app.Options{Sync: true}, jetstream.FileStorage},
		"in memory": {app.Options{InMemory: true}, jetstream.MemoryStorage},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings, err := config.Parse("config", []byte(twoRacks))
			require.NoError(t, err)
			c.options.Config, c.options.Data, c.options.Log = settings, t.TempDir(), testkit.Log(t)
			muster, err := app.Embed(t.Context(), c.options, app.NoPort, "")
			require.NoError(t, err)
			defer muster.Close()
			assert.Equal(t, c.options.Sync, muster.Server.JetStreamConfig().SyncAlways)
			js, err := jetstream.New(muster.Conn)
			require.NoError(t, err)
			streams := 0
			for info := range js.ListStreams(t.Context()).Info() {
				streams++
				assert.Equal(t, c.storage, info.Config.Storage, info.Config.Name)
			}
			assert.Positive(t, streams)
		})
	}
}
