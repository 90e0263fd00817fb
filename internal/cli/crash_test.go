package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

// Each member notes its start, its shim, and a child that holds a FIFO open,
// and then runs until the file "go" appears.
const patientGang = `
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
	// gone is closed once no process of any member is left.
	gone chan struct{}
}

func newHost(t *testing.T) *host {
	t.Parallel()
	h := &host{T: t, dir: t.TempDir(), gone: make(chan struct{})}
	h.write("gang.yaml", patientGang)
	require.NoError(t, syscall.Mkfifo(h.path("alive"), 0o600))
	go func() {
		_, _ = os.ReadFile(h.path("alive")) // returns when the last writer has gone
		close(h.gone)
	}()
	return h
}

func (h *host) path(name string) string { return filepath.Join(h.dir, name) }

func (h *host) write(name, content string) {
	require.NoError(h, os.WriteFile(h.path(name), []byte(content), 0o600))
}

func (h *host) lines(name string) []string {
	content, _ := os.ReadFile(h.path(name)) // one that is missing has none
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

func (h *host) dev(args ...string) *exec.Cmd {
	require.NoError(h, os.RemoveAll(h.path("data/env")))
	cmd := h.start(append([]string{"dev", "--data", "data", "--port", "0"}, args...)...)
	h.awaitLines("data/env", 1)
	h.url = strings.TrimPrefix(h.lines("data/env")[0], "NATS_URL=")
	return cmd
}

func (h *host) ranOnce() {
	h.Helper()
	assert.Contains(h, h.muster("watch", "default/g"), "default/g  succeeded")
	assert.ElementsMatch(h, []string{"0", "1", "2"}, h.lines("starts"))
	assert.ElementsMatch(h, []string{"0", "1", "2"}, h.lines("ends"))
	testkit.Receive(h, h.gone)
}

func TestMembersOutliveKillsOfDev(t *testing.T) {
	h := newHost(t)
	dev := h.dev()
	h.muster("submit", "gang.yaml")
	h.kill(dev) // somewhere between accepted and running
	dev = h.dev()
	h.awaitRunning()
	h.kill(dev)
	dev = h.dev()
	h.awaitRunning()
	h.kill(dev)
	h.write("go", "")
	h.awaitLines("ends", 3) // with nothing there to see it
	h.dev()
	h.ranOnce()
}

func TestASimulatedGangOutlivesAKillOfDev(t *testing.T) {
	h := newHost(t)
	h.write("sim.yaml", "clusters: [{name: sim, simulated: {nodes: [{name: n}]}}]")
	h.write("gang.yaml", "name: g\nannotations: {muster.dev/simulated-duration: 1h}\nroles: [{count: 3}]")
	dev := h.dev("--config", "sim.yaml")
	h.muster("submit", "gang.yaml")
	h.awaitRunning()
	h.kill(dev)
	h.dev("--config", "sim.yaml")
	h.muster("cancel", "--wait", "default/g")
	assert.Equal(t, 3, strings.Count(h.muster("get", "default/g"), "stopped"))
}

func TestBindAndObserveInProcessesOfTheirOwn(t *testing.T) {
	for name, settings := range map[string]string{
		"alone": "", "with a runner": "clusters: [{name: c, local: {runner: true, nodes: [{name: n}]}}]",
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			h.url = testkit.Server(t, t.TempDir(), -1).ClientURL()
			h.write("muster.yaml", settings)
			serve := func(services ...string) *exec.Cmd {
				return h.start(append([]string{"serve", "--config", "muster.yaml", "--allow-local-processes"}, services...)...)
			}
			if settings != "" {
				h.start("runner")
			}
			serve("validate", "assemble", "place", "preempt", "failure", "gateway")
			bind, observe := serve("bind"), serve("observe")
			testkit.Until(t, "the gateway answers", func() bool { return h.command("list").Run() == nil })
			h.muster("submit", "gang.yaml")
			h.awaitLines("starts", 1)
			h.kill(bind)
			h.kill(observe)
			serve("bind")
			serve("observe")
			h.awaitRunning()

			elsewhere := h.command("serve", "observe", "--config", "muster.yaml", "--data", "elsewhere")
			elsewhere.Stderr = nil
			out, err := elsewhere.CombinedOutput()
			require.Error(t, err)
			assert.Contains(t, string(out), "the same --data")

			h.write("go", "")
			h.ranOnce()
		})
	}
}

func TestAKilledShimTakesItsMemberWithIt(t *testing.T) {
	h := newHost(t)
	h.dev()
	h.muster("submit", "gang.yaml")
	h.awaitRunning()
	h.awaitLines("starts", 3)
	shim, err := strconv.Atoi(h.lines("shim.1")[0])
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(shim, syscall.SIGKILL))
	assert.Regexp(t, `failed +MemberLost: rank 1 `, h.muster("watch", "default/g"))
	testkit.Receive(t, h.gone)
}

func TestCtrlCStopsEveryMember(t *testing.T) {
	h := newHost(t)
	run := h.start("run", "gang.yaml")
	h.awaitLines("starts", 3)
	require.NoError(t, run.Process.Signal(os.Interrupt))
	require.EqualError(t, run.Wait(), "exit status 1")
	testkit.Receive(t, h.gone)
	assert.Empty(t, h.lines("ends"))
}

func TestASecondCtrlCCutsTheGracePeriodShort(t *testing.T) {
	h := newHost(t)
	h.write("gang.yaml", `{gracePeriod: 1h, roles: [{command: [sh, -c,
  'exec 3>alive; trap "echo 0 >>asked" TERM; echo 0 >>starts; while :; do sleep 0.05; done']}]}`)
	run := h.start("run", "gang.yaml")
	for _, file := range []string{"starts", "asked"} {
		h.awaitLines(file, 1)
		require.NoError(t, run.Process.Signal(os.Interrupt))
	}
	require.EqualError(t, run.Wait(), "exit status 1")
	testkit.Receive(t, h.gone)
}

func TestWaitingForAGangGivesUpOnAServerThatIsGone(t *testing.T) {
	h := newHost(t)
	dev := h.dev()
	h.muster("submit", "gang.yaml")
	watch := h.command("watch", "default/g", "--timeout", "2s")
	output, err := watch.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, watch.Start())
	_, err = output.Read(make([]byte, 1))
	require.NoError(t, err)
	h.awaitLines("starts", 3)
	h.kill(dev)
	require.EqualError(t, watch.Wait(), "exit status 3")
	h.write("go", "")
	h.dev()
	h.ranOnce()
}
