package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

type outcome struct {
	State, Reason         string
	StartedAt, FinishedAt time.Time
}

func (h *host) awaitOutcome(name string) (o outcome) {
	h.muster("watch", "default/"+name)
	require.NoError(h, json.Unmarshal([]byte(h.muster("get", "-o", "json", "default/"+name)), &o))
	return o
}

// awaitEnds waits until the shims of n members have written an exit code.
func (h *host) awaitEnds(n int) {
	testkit.Until(h, "the members have ended", func() bool {
		paths, _ := filepath.Glob(h.path("data/clusters/*/*/gangs/*/*/status.json"))
		ended := 0
		for _, path := range paths {
			status, _ := os.ReadFile(path)
			ended += strings.Count(string(status), "exitCode")
		}
		return ended >= n
	})
}

// runDuringOutage has Muster hand a gang to a runner that has not started yet. It then
// kills Muster and starts the runner, so that the member starts and ends while Muster is down.
func (h *host) runDuringOutage(gang string) (began, ended time.Time) {
	h.write("muster.yaml", "clusters: [{name: c, local: {runner: true, nodes: [{name: n}]}}]")
	h.write("gang.yaml", gang)
	dev := h.startDev("--config", "muster.yaml")
	h.muster("submit", "gang.yaml")
	testkit.Until(h, "a runner is asked for", func() bool {
		requests, _ := filepath.Glob(h.path("data/clusters/*/*/launch/*"))
		return len(requests) > 0
	})
	h.kill(dev)
	began = time.Now()
	h.start("runner", "--data", "data")
	h.awaitEnds(1)
	ended = time.Now()
	h.startDev("--config", "muster.yaml")
	return began, ended
}

func TestAGangThatRanDuringAnOutageHasItsOwnTimes(t *testing.T) {
	h := newHost(t)
	began, ended := h.runDuringOutage(`{name: g, timeLimit: 1h, roles: [{command: [sleep, "0.2"]}]}`)
	g := h.awaitOutcome("g")
	assert.Equal(t, "succeeded", g.State)
	assert.WithinRange(t, g.StartedAt, began, ended)
	assert.WithinRange(t, g.FinishedAt, g.StartedAt.Add(200*time.Millisecond), ended)
}

func TestAGangThatOutranItsLimitDuringAnOutageHasFailed(t *testing.T) {
	h := newHost(t)
	_, ended := h.runDuringOutage(`{name: g, timeLimit: 1s, roles: [{command: [sleep, "1.2"]}]}`)
	g := h.awaitOutcome("g")
	assert.Equal(t, "failed", g.State)
	assert.Equal(t, "TimeLimitExceeded", g.Reason)
	assert.WithinRange(t, g.FinishedAt, g.StartedAt.Add(1200*time.Millisecond), ended)
}

func TestAGangThatEndedDuringAnOutageHasItsOwnEnd(t *testing.T) {
	h := newHost(t)
	dev := h.startDev()
	h.muster("submit", "gang.yaml")
	h.awaitRunning()
	h.kill(dev)
	released := time.Now()
	h.write("go", "")
	h.awaitEnds(3)
	ended := time.Now()
	h.startDev()
	g := h.awaitOutcome("g")
	assert.Equal(t, "succeeded", g.State)
	assert.True(t, g.StartedAt.Before(released))
	assert.WithinRange(t, g.FinishedAt, released, ended)
}
