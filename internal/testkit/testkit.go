// Package testkit is what tests in several packages need: a real NATS server, a
// way to wait, and schemas.
package testkit

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Patience is how long a test waits before it calls something stuck.
const Patience = 90 * time.Second

// Until waits for a condition, which runs on the test's goroutine.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(Patience); !condition(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(giveUp), "gave up waiting until %s", what)
	}
}

// Receive waits for a value.
func Receive[T any](t testing.TB, values <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-values:
	case <-time.After(Patience):
		require.FailNow(t, "nothing came")
	}
	return v
}

// Log writes to the test's output.
func Log(t testing.TB) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

// Server runs NATS on loopback, with its files in dir, until the test ends.
// Port -1 picks a free one.
func Server(t testing.TB, dir string, port int) *server.Server {
	t.Helper()
	return LimitedServer(t, dir, port, 1<<40)
}

// LimitedServer is [Server] with a max_file_store.
func LimitedServer(t testing.TB, dir string, port int, maxFileStore int64) *server.Server {
	t.Helper()
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: port, JetStream: true, JetStreamMaxStore: maxFileStore, StoreDir: dir, NoSigs: true})
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	require.True(t, s.ReadyForConnections(Patience))
	return s
}

// Connect stays connected to url until the test ends.
func Connect(t testing.TB, url string) *nats.Conn {
	t.Helper()
	nc, err := nats.Connect(url, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond), nats.Timeout(Patience))
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	return nc
}

// Sizing is enough for any test.
var Sizing = bus.Sizing{Replicas: 1, Bytes: 1 << 30}

// Bus opens Muster's streams on a server of the test's own.
func Bus(t testing.TB) *bus.Bus {
	t.Helper()
	b, err := bus.Open(t.Context(), Connect(t, Server(t, t.TempDir(), -1).ClientURL()), Sizing, Log(t), prometheus.NewRegistry())
	require.NoError(t, err)
	return b
}

// Path is that of a file, given from the repository's root.
func Path(name string) string { return filepath.Join(root, name) }

// root is found before any test can change the working directory.
var root = findRoot()

// findRoot returns the nearest folder with a go.mod, from the working directory up.
func findRoot() string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// SharedData is the path of one of other people's files, which are kept beside
// the repository. The test is skipped if it is not there.
func SharedData(t testing.TB, name string) string {
	t.Helper()
	path := Path(filepath.Join("..", "shared", "data", name))
	if _, err := os.Stat(path); err != nil {
		t.Skipf("../shared/data/%s is absent", name)
	}
	return path
}

// Checker holds a JSON Schema.
type Checker struct{ schema *jsonschema.Schema }

// Schema compiles a file.
func Schema(t testing.TB, path string) Checker {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	schema, err := compiler.Compile(path)
	require.NoError(t, err)
	return Checker{schema}
}

// Check says how a JSON document breaks the schema.
func (c Checker) Check(document []byte) error {
	v, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
	if err != nil {
		return err
	}
	return c.schema.Validate(v)
}

// Buckets opens Muster's buckets.
func Buckets(t testing.TB, b *bus.Bus) kv.Buckets {
	t.Helper()
	buckets, err := kv.OpenBuckets(t.Context(), b)
	require.NoError(t, err)
	return buckets
}

// Stream returns a stream, with its present state.
func Stream(t testing.TB, b *bus.Bus, name string) jetstream.Stream {
	t.Helper()
	stream, err := b.JetStream().Stream(t.Context(), name)
	require.NoError(t, err)
	return stream
}
