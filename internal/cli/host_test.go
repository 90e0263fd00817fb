package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

// Each member of waitingGang starts a child that holds the FIFO "alive" open, records its
// shim's PID and its start, and then runs until the file "go" appears.
const waitingGang = `
name: g
gracePeriod: 0s
roles:
  - count: 3
    command:
      - sh
      - -c
      - |
        sleep 600 >alive &
        echo $PPID >shim.$MUSTER_RANK
        echo $MUSTER_RANK >>starts
        until [ -e go ]; do sleep 0.05; done
        echo $MUSTER_RANK >>ends
`

// host runs muster processes in a folder of their own.
type host struct {
	*testing.T
	dir, url string
	// membersGone is closed once no process of any member is left.
	membersGone chan struct{}
}

func newHost(t *testing.T) *host {
	t.Parallel()
	h := &host{T: t, dir: t.TempDir(), membersGone: make(chan struct{})}
	h.write("gang.yaml", waitingGang)
	require.NoError(t, syscall.Mkfifo(h.path("alive"), 0o600))
	go func() {
		_, _ = os.ReadFile(h.path("alive")) // This returns when the last writer has exited.
		close(h.membersGone)
	}()
	return h
}

func (h *host) path(name string) string { return filepath.Join(h.dir, name) }

func (h *host) write(name, content string) {
	require.NoError(h, os.WriteFile(h.path(name), []byte(content), 0o600))
}

func (h *host) lines(name string) []string {
	content, _ := os.ReadFile(h.path(name)) // A missing file has no lines.
	return strings.Fields(string(content))
}

func (h *host) awaitLines(name string, n int) {
	h.Helper()
	testkit.Until(h, name+" has its lines", func() bool { return len(h.lines(name)) >= n })
}

func (h *host) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.Context(), "muster", args...)
	cmd.Dir, cmd.Stderr = h.dir, h.Output()
	cmd.Env = append(os.Environ(), "HOME="+h.dir, "XDG_STATE_HOME=", "NATS_URL="+h.url, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (h *host) start(args ...string) *exec.Cmd {
	cmd := h.command(args...)
	require.NoError(h, cmd.Start())
	h.Cleanup(func() { _ = cmd.Wait() })
	return cmd
}

func (h *host) muster(args ...string) string {
	h.Helper()
	out, err := h.command(args...).Output()
	require.NoError(h, err)
	return string(out)
}

func (h *host) awaitRunning() {
	h.Helper()
	testkit.Until(h, "the gang runs", func() bool { return strings.Contains(h.muster("list", "--state", "running"), " g ") })
}

func (h *host) kill(cmd *exec.Cmd) {
	require.NoError(h, cmd.Process.Kill())
	require.Error(h, cmd.Wait())
}

func (h *host) startDev(args ...string) *exec.Cmd {
	require.NoError(h, os.RemoveAll(h.path("data/env")))
	cmd := h.start(append([]string{"dev", "--data", "data", "--port", "0"}, args...)...)
	h.awaitLines("data/env", 1)
	h.url = strings.TrimPrefix(h.lines("data/env")[0], "NATS_URL=")
	return cmd
}

func (h *host) assertGangRanOnce() {
	h.Helper()
	assert.Contains(h, h.muster("watch", "default/g"), "default/g  succeeded")
	assert.ElementsMatch(h, []string{"0", "1", "2"}, h.lines("starts"))
	assert.ElementsMatch(h, []string{"0", "1", "2"}, h.lines("ends"))
	testkit.Receive(h, h.membersGone)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// commandWithEnv returns a command with extra environment variables.
func (h *host) commandWithEnv(env []string, args ...string) *exec.Cmd {
	cmd := h.command(args...)
	cmd.Env, cmd.Stderr = append(cmd.Env, env...), nil
	return cmd
}

// runExpecting runs a command, which must exit with code, and returns all its output.
func (h *host) runExpecting(code int, env []string, args ...string) string {
	h.Helper()
	cmd := h.commandWithEnv(env, args...)
	out, _ := cmd.CombinedOutput()
	require.Equal(h, code, cmd.ProcessState.ExitCode(), "muster %s: %s", args, out)
	return string(out)
}

// startNATS runs a server with JetStream and some more configuration.
func (h *host) startNATS(conf string) {
	h.write("nats.conf", fmt.Sprintf("listen: \"127.0.0.1:-1\"\njetstream {store_dir: %q}\n%s", h.dir, conf))
	options, err := server.ProcessConfigFile(h.path("nats.conf"))
	require.NoError(h, err)
	options.NoSigs = true
	s, err := server.NewServer(options)
	require.NoError(h, err)
	s.Start()
	h.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	require.True(h, s.ReadyForConnections(testkit.Patience))
	h.url = "nats://" + s.Addr().String()
}

// startServices runs every service, with its log in serve.log.
func (h *host) startServices(settings string, env ...string) *exec.Cmd {
	h.write("muster.yaml", "storage: 128Mi\n"+settings)
	cmd := h.commandWithEnv(env, "serve", "all", "--config", "muster.yaml", "--data", "data", "--allow-local-processes", "--log-level", "debug")
	log := must(os.Create(h.path("serve.log")))
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(h, cmd.Start())
	h.Cleanup(func() { _, _ = cmd.Wait(), log.Close() })
	testkit.Until(h, "it serves", func() bool {
		require.NotContains(h, h.serveLog(), "muster: ")
		return strings.Contains(h.serveLog(), "msg=serving")
	})
	return cmd
}

func (h *host) serveLog() string { return string(must(os.ReadFile(h.path("serve.log")))) }

func (h *host) stop(cmd *exec.Cmd) {
	require.NoError(h, cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(h, cmd.Wait())
}
