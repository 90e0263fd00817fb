package testkit

import (
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Log returns a logger that writes to the test's output.
func Log(t testing.TB) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

// Server runs NATS on loopback, with its files in dir, until the test ends. Port -1 picks a free port.
func Server(t testing.TB, dir string, port int) *server.Server {
	t.Helper()
	return LimitedServer(t, dir, port, 1<<40)
}

// LimitedServer is [Server] with the given max_file_store.
func LimitedServer(t testing.TB, dir string, port int, maxFileStore int64) *server.Server {
	t.Helper()
	s, err := server.NewServer(&server.Options{
		Host:              "127.0.0.1",
		Port:              port,
		JetStream:         true,
		JetStreamMaxStore: maxFileStore,
		StoreDir:          dir,
		NoSigs:            true,
	})
	require.NoError(t, err)
	runUntilCleanup(t, s)
	require.True(t, s.ReadyForConnections(Patience))
	return s
}

func runUntilCleanup(t testing.TB, s *server.Server) {
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
}

// Connect returns a connection that keeps reconnecting to url until the test ends.
func Connect(t testing.TB, url string) *nats.Conn {
	t.Helper()
	nc, err := nats.Connect(url, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond), nats.Timeout(Patience))
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	return nc
}

// Sizing is large enough for any test.
var Sizing = bus.Sizing{Replicas: 1, Bytes: 1 << 30}

// Bus starts a server for the test, and opens Muster's streams on it.
func Bus(t testing.TB) *bus.Bus {
	t.Helper()
	nc := Connect(t, Server(t, t.TempDir(), -1).ClientURL())
	b, err := bus.Open(t.Context(), nc, Sizing, Log(t), prometheus.NewRegistry())
	require.NoError(t, err)
	return b
}

// BusWithFormats opens a second bus on the same server. It acts like a release that has the given format numbers.
func BusWithFormats(t testing.TB, first *bus.Bus, formats bus.Formats) *bus.Bus {
	t.Helper()
	b, err := bus.Open(t.Context(), first.JetStream().Conn(), Sizing, Log(t), nil)
	require.NoError(t, err)
	b.Formats = formats
	return b
}

// Buckets opens Muster's buckets.
func Buckets(t testing.TB, b *bus.Bus) kv.Buckets {
	t.Helper()
	buckets, err := kv.OpenBuckets(t.Context(), b)
	require.NoError(t, err)
	return buckets
}

// Stream returns a stream whose CachedInfo is current.
func Stream(t testing.TB, b *bus.Bus, name string) jetstream.Stream {
	t.Helper()
	stream, err := b.JetStream().Stream(t.Context(), name)
	require.NoError(t, err)
	return stream
}

// CountSubjects returns how many of a stream's subjects match a filter and have a message.
func CountSubjects(t testing.TB, b *bus.Bus, stream, filter string) int {
	t.Helper()
	info, err := Stream(t, b, stream).Info(t.Context(), jetstream.WithSubjectFilter(filter))
	require.NoError(t, err)
	return len(info.State.Subjects)
}
