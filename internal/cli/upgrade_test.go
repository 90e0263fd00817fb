//go:build e2e

package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// firstRelease is a commit, so the tests that build it need the repository's history.
const firstRelease = "7ce03ef"

func buildFirstRelease(t *testing.T) (program string) {
	source := t.TempDir()
	program = filepath.Join(source, "muster")
	for _, args := range [][]string{
		{"git", "-C", testkit.Path(""), "archive", "-o", filepath.Join(source, "source.tar"), firstRelease},
		{"tar", "-xf", "source.tar"},
		{"go", "build", "-buildvcs=false", "-o", program, "./cmd/muster"},
	} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir = source
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	return program
}

// released runs the released program, and not the program under test.
type released struct {
	*host
	program string
}

func (r released) command(args ...string) *exec.Cmd {
	cmd := r.host.command(args...)
	cmd.Path, cmd.Args[0] = r.program, r.program
	return cmd
}

func (r released) start(args ...string) (stop func()) {
	cmd := r.command(args...)
	require.NoError(r, cmd.Start())
	r.Cleanup(func() { _ = cmd.Wait() })
	return func() {
		require.NoError(r, cmd.Process.Signal(syscall.SIGTERM))
		require.NoError(r, cmd.Wait())
	}
}

func (r released) muster(args ...string) {
	r.Helper()
	out, err := r.command(args...).Output()
	require.NoError(r, err, "%s", out)
}

const upgradeConfig = "storage: 100M\nclusters: [{name: host, local: {nodes: [{name: n, resources: {cpu: 4}}]}}]"

// createGangs has the released program leave gangs in each state. "g" is gang.yaml's, and runs until the file "go" appears.
func (r released) createGangs() {
	r.write("finished.yaml", "name: finished\nclientId: once\nroles: [{count: 2, command: [echo, said before]}]")
	r.write("hog.yaml", "name: hog\ngracePeriod: 0s\nroles: [{count: 1, command: [sleep, '600'], resources: {cpu: 4}}]")
	r.write("line.yaml", "name: line\nroles: [{count: 2, command: ['true'], resources: {cpu: 2}}]")
	r.write("half.yaml", `{queue: default, jobSetId: s, jobs: [{annotations: {armadaproject.io/gangId: halves, armadaproject.io/gangCardinality: 2},
  podSpec: {containers: [{name: c, command: ['true'], resources: {requests: {cpu: 1}}}]}}]}`)
	r.muster("submit", "--wait", "finished.yaml")
	r.muster("submit", "gang.yaml", "hog.yaml")
	r.awaitStates(map[string]events.State{"finished": "succeeded", "g": "running", "hog": "running"})
	r.muster("submit", "line.yaml", "half.yaml")
	r.awaitStates(statesAtUpgrade)
}

var statesAtUpgrade = map[string]events.State{"finished": "succeeded", "g": "running", "hog": "running", "line": "queued", "halves": "waiting"}

func (h *host) awaitStates(want map[string]events.State) {
	h.Helper()
	testkit.Until(h, fmt.Sprint("the gangs are ", want), func() bool {
		for name, state := range want {
			var g query.Gang
			out, err := h.command("get", "-o", "json", "default/"+name).Output()
			if err != nil || json.Unmarshal(out, &g) != nil || g.State != state {
				return false
			}
		}
		return true
	})
}

// finishGangs takes each gang that createGangs left to its end.
func (h *host) finishGangs() {
	h.awaitStates(statesAtUpgrade)
	assert.Contains(h, h.muster("submit", "finished.yaml"), "accepted before")
	assert.Contains(h, h.muster("logs", "default/finished"), "said before")
	h.muster("submit", "half.yaml")
	h.awaitStates(map[string]events.State{"hog": "running", "line": "queued", "halves": "queued"})
	h.muster("cancel", "--wait", "default/hog")
	h.write("go", "")
	h.awaitStates(map[string]events.State{"g": "succeeded", "hog": "cancelled", "line": "succeeded", "halves": "succeeded"})
	h.assertGangRanOnce()
	for _, name := range []string{"finished", "g", "line", "halves"} {
		for i, line := range strings.Split(strings.TrimSpace(h.muster("watch", "-o", "json", "default/"+name)), "\n") {
			e, err := events.Decode([]byte(line))
			require.NoError(h, err)
			assert.Equal(h, i+1, e.Sequence, name)
		}
	}
	assert.JSONEq(h, `{"items":[]}`, h.muster("dead-letters", "list", "-o", "json"))
}

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	program := buildFirstRelease(t)
	begin := func(t *testing.T) (*host, released) {
		h := newHost(t)
		h.write("muster.yaml", upgradeConfig)
		return h, released{h, program}
	}
	serve := []string{"serve", "all", "--config", "muster.yaml", "--data", "data", "--allow-local-processes", "--log-level", "warn"}

	t.Run("muster dev on its folder", func(t *testing.T) {
		h, old := begin(t)
		stop := old.start("dev", "--data", "data", "--port", "0", "--config", "muster.yaml")
		h.awaitLines("data/env", 1)
		h.url = strings.TrimPrefix(h.lines("data/env")[0], "NATS_URL=")
		old.createGangs()
		stop()
		h.startDev("--config", "muster.yaml")
		h.finishGangs()
	})

	t.Run("a NATS server with no room to spare", func(t *testing.T) {
		h, old := begin(t)
		h.url = testkit.LimitedServer(t, t.TempDir(), -1, 96_000_000).ClientURL() // there is no simulated cluster
		stop := old.start(serve...)
		old.awaitServices()
		old.createGangs()
		stop()
		h.start(serve...)
		h.finishGangs()
	})

	t.Run("its backup", func(t *testing.T) {
		h, old := begin(t)
		h.url = testkit.Server(t, t.TempDir(), -1).ClientURL()
		stop := old.start(serve...)
		old.awaitServices()
		old.createGangs()
		stop()
		testkit.Until(t, "the backup is taken", func() bool { return old.command("backup", "old").Run() == nil })
		h.url = testkit.Server(t, t.TempDir(), -1).ClientURL()
		h.muster("restore", "old")
		services := h.start(serve...)
		h.finishGangs()

		require.NoError(t, services.Process.Signal(os.Interrupt))
		require.NoError(t, services.Wait())
		testkit.Until(t, "another is taken", func() bool { return h.command("backup", "new").Run() == nil })
		assert.FileExists(t, h.path("new/MUSTER_LOGS.snapshot"))
	})
}

func (r released) awaitServices() {
	testkit.Until(r, "the nodes are known", func() bool {
		out, _ := r.command("nodes").Output() // The command fails until the services are up.
		return strings.Contains(string(out), "host")
	})
}
