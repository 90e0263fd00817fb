package cli_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/cli"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// operator returns a function that runs a command against a server, and requires the given exit code.
func operator(t *testing.T, url string) func(code int, args ...string) string {
	return func(code int, args ...string) string {
		t.Helper()
		var out strings.Builder
		require.Equal(t, code, cli.Main(append(args, "--server", url), nil, &out, &out), out.String())
		return out.String()
	}
}

func TestDeadLetters(t *testing.T) {
	b := testkit.Bus(t)
	muster := operator(t, b.JetStream().Conn().ConnectedUrl())
	assert.JSONEq(t, `{"items":[]}`, muster(0, "dead-letters", "list", "-o", "json"))

	var handlerFixed atomic.Bool
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopped := make(chan error, 1)
	go func() {
		stopped <- b.Consume(ctx, bus.Consumer{Name: "failure", Stream: bus.Requests, Handle: func(_ context.Context, m bus.Message) error {
			if handlerFixed.Load() && m.Token(-1) == "good" {
				return nil
			}
			return bus.Permanent(errors.New("no \x1b[2J good\nsecond line"))
		}})
	}()
	for _, subject := range []string{"muster.cancel.q.good", "muster.cancel.q.bad\x1b"} {
		_, err := b.JetStream().PublishMsg(ctx, &nats.Msg{Subject: subject, Data: []byte("secret\a"), Header: nats.Header{"Token": {"secret"}}})
		require.NoError(t, err)
	}
	testkit.Until(t, "both are dead", func() bool { return strings.Contains(muster(0, "dead-letters", "list"), "bad") })
	list := muster(0, "dead-letters", "list")
	assert.Regexp(t, `\n2 +\w+ +failure +muster.cancel.q.bad\\x1b +no \\x1b\[2J good\.\.\.\n$`, list)
	shown := muster(0, "dead-letters", "show", "1")
	assert.Contains(t, shown, "\n  second line\n")
	assert.NotRegexp(t, "secret|c2VjcmV0|\x1b", list+shown+muster(0, "dead-letters", "show", "1", "-o", "json"))
	assert.Regexp(t, `(?s)Token: secret\n.*Body:\n  secret\\a\n$`, muster(0, "dead-letters", "show", "1", "--body"))
	assert.Contains(t, muster(0, "dead-letters", "show", "1", "--body", "-o", "json"), `"body":"c2VjcmV0Bw=="`)

	handlerFixed.Store(true)
	assert.Equal(t, "letter 1 replayed\nletter 2 not replayed: no \\x1b[2J good\n", muster(1, "dead-letters", "replay", "--all"))
	assert.Contains(t, muster(1, "dead-letters", "replay", "1"), "letter 1: there is no such dead letter")
	assert.Equal(t, 1, strings.Count(muster(0, "dead-letters", "list"), "failure"))
	stop()
	require.Error(t, testkit.Receive(t, stopped))
	require.NoError(t, b.JetStream().Conn().Flush())
	assert.Contains(t, muster(3, "dead-letters", "replay", "2"), "its service is not running")

	muster(2, "dead-letters", "drop")
	muster(2, "dead-letters", "drop", "two")
	muster(2, "dead-letters", "drop", "2", "--all")
	assert.JSONEq(t, `{"items":[{"number":2,"done":true}]}`, muster(0, "dead-letters", "drop", "2", "-o", "json"))
	assert.NotContains(t, muster(0, "dead-letters", "list"), "failure")
}

func TestBackupAndRestore(t *testing.T) {
	old := operator(t, testkit.Bus(t).JetStream().Conn().ConnectedUrl())
	empty := operator(t, testkit.Server(t, t.TempDir(), -1).ClientURL())
	dir := filepath.Join(t.TempDir(), "backup")
	empty(3, "backup", dir)
	empty(3, "dead-letters", "list")
	assert.Contains(t, empty(1, "restore", dir), "is not a finished backup")
	assert.Regexp(t, `\nMUSTER_EVENTS +0 +0\n`, old(0, "backup", dir))
	assert.Contains(t, old(1, "backup", dir), "name a new folder")
	assert.Contains(t, old(1, "restore", dir), "overwrites nothing")
	assert.Contains(t, empty(1, "restore", dir, "--replicas", "3"), "replicas")
	assert.Contains(t, empty(0, "restore", dir, "-o", "json"), `"name":"MUSTER_EVENTS"`)
	empty(0, "dead-letters", "list")
}
