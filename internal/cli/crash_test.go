package cli_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestMembersOutliveKillsOfDev(t *testing.T) {
	h := newHost(t)
	dev := h.startDev()
	h.muster("submit", "gang.yaml")
	h.kill(dev) // The gang is somewhere between accepted and running.
	dev = h.startDev()
	h.awaitRunning()
	h.kill(dev)
	dev = h.startDev()
	h.awaitRunning()
	h.kill(dev)
	h.write("go", "")
	h.awaitLines("ends", 3) // The members end while Muster is down.
	h.startDev()
	h.assertGangRanOnce()
}

func TestASimulatedGangOutlivesAKillOfDev(t *testing.T) {
	h := newHost(t)
	h.write("sim.yaml", "clusters: [{name: sim, simulated: {nodes: [{name: n}]}}]")
	h.write("gang.yaml", "name: g\nannotations: {muster.dev/simulated-duration: 1h}\nroles: [{count: 3}]")
	dev := h.startDev("--config", "sim.yaml")
	h.muster("submit", "gang.yaml")
	h.awaitRunning()
	h.kill(dev)
	h.startDev("--config", "sim.yaml")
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
			h.assertGangRanOnce()
		})
	}
}

func TestAKilledShimTakesItsMemberWithIt(t *testing.T) {
	h := newHost(t)
	h.startDev()
	h.muster("submit", "gang.yaml")
	h.awaitRunning()
	h.awaitLines("starts", 3)
	shim, err := strconv.Atoi(h.lines("shim.1")[0])
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(shim, syscall.SIGKILL))
	assert.Regexp(t, `failed +MemberLost: rank 1 `, h.muster("watch", "default/g"))
	testkit.Receive(t, h.membersGone)
}

func TestCtrlCStopsEveryMember(t *testing.T) {
	h := newHost(t)
	run := h.start("run", "gang.yaml")
	h.awaitLines("starts", 3)
	require.NoError(t, run.Process.Signal(os.Interrupt))
	require.EqualError(t, run.Wait(), "exit status 1")
	testkit.Receive(t, h.membersGone)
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
	testkit.Receive(t, h.membersGone)
}

func TestWaitingForAGangGivesUpOnAServerThatIsGone(t *testing.T) {
	h := newHost(t)
	dev := h.startDev()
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
	h.startDev()
	h.assertGangRanOnce()
}
