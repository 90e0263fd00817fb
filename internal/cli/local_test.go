package cli_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestAKilledRunLeavesNothing(t *testing.T) {
	h := newHost(t)
	temporary := t.TempDir()
	run := h.command("run", "gang.yaml")
	run.Env = append(run.Env, "TMPDIR="+temporary)
	require.NoError(t, run.Start())
	h.awaitLines("starts", 3)
	h.kill(run)
	testkit.Receive(t, h.membersGone)
	testkit.Until(t, "its folder is gone", func() bool {
		left, err := os.ReadDir(temporary)
		return err == nil && len(left) == 0
	})
	assert.Empty(t, h.lines("ends"))
}

func TestGPUsStayTakenAcrossARestart(t *testing.T) {
	h := newHost(t)
	h.write("muster.yaml", "clusters: [{name: c, local: {nodes: [{name: n, resources: {nvidia.com/gpu: 4}}]}}]")
	h.write("gang.yaml", `roles: [{count: 2, resources: {nvidia.com/gpu: 1}, command: [sh, -c, 'echo $CUDA_VISIBLE_DEVICES >>devices; exec sleep 600']}]`)
	dev := h.startDev("--config", "muster.yaml")
	h.muster("submit", "gang.yaml")
	h.awaitLines("devices", 2)
	h.kill(dev)
	h.startDev("--config", "muster.yaml")
	h.muster("submit", "gang.yaml")
	h.awaitLines("devices", 4)
	assert.ElementsMatch(t, []string{"0", "1", "2", "3"}, h.lines("devices"))
	for _, id := range h.gangIDs() {
		h.muster("cancel", "--wait", id)
	}
}

func (h *host) gangIDs() (ids []string) {
	var list struct{ Items []struct{ ID string } }
	require.NoError(h, json.Unmarshal([]byte(h.muster("list", "-o", "json")), &list))
	for _, g := range list.Items {
		ids = append(ids, g.ID)
	}
	return ids
}

func TestAStoppedMembersLastLinesAreKeptForEachAttempt(t *testing.T) {
	h := newHost(t)
	h.write("gang.yaml", `
name: g
onMemberFailure: restart-gang
maxRestarts: 1
roles:
  - {name: crashes, command: [sh, -c, 'until [ -e ready.$MUSTER_ATTEMPT ]; do sleep 0.02; done; exit 1']}
  - name: stopped
    command:
      - sh
      - -c
      - |
        trap 'seq 30000; printf "last words of attempt $MUSTER_ATTEMPT" >&2; exit' TERM
        touch ready.$MUSTER_ATTEMPT
        while :; do sleep 0.02; done
`)
	h.startDev()
	h.muster("submit", "gang.yaml")
	assert.Contains(t, h.muster("watch", "default/g"), "no restart is left")
	for _, attempt := range []string{"1", "2"} {
		output := h.muster("logs", "--attempt", attempt, "--rank", "1", "default/g")
		assert.True(t, strings.HasSuffix(output, "\n29999\n30000\nlast words of attempt "+attempt+"\n"), output[max(len(output)-100, 0):])
	}
}
