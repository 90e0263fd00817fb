//go:build e2e

package testbed

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// JetStreamReport is the URL at which a NATS server describes its streams. It can be reached only from inside the server's container.
const JetStreamReport = "http://127.0.0.1:8222/jsz?streams=1&config=1"

// RequireReplicated checks the answer from [JetStreamReport]. There must be three servers that sync every write,
// and every stream must have three replicas.
func RequireReplicated(t testing.TB, report string) {
	t.Helper()
	info := Decode[server.JSInfo](t, report)
	assert.True(t, info.Config.SyncAlways, "sync_interval")
	require.NotNil(t, info.Meta, "the server is alone")
	assert.Equal(t, 3, info.Meta.Size)
	streams := 0
	for _, account := range info.AccountDetails {
		for _, stream := range account.Streams {
			assert.Equal(t, 3, stream.Config.Replicas, stream.Name)
			streams++
		}
	}
	require.Positive(t, streams)
}
