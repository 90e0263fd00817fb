//go:build e2e

package cli_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

// This test mounts a tmpfs, so it needs root.
func TestALocalStartOutwaitsItsTimeoutOnAFullDisk(t *testing.T) {
	h := newHost(t)
	require.NoError(t, os.Mkdir(h.path("data"), 0o700))
	require.NoError(t, syscall.Mount("tmpfs", h.path("data"), "tmpfs", 0, "size=1m"))
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(h.path("data"), syscall.MNT_DETACH)) })
	h.url = testkit.Server(t, t.TempDir(), -1).ClientURL()
	h.write("muster.yaml", `
startTimeout: 5s
pools: [{name: clock}]
clusters:
  - {name: c, local: {nodes: [{name: n}]}}
  - {name: s, pool: clock, simulated: {nodes: [{name: m}]}}
`)
	h.write("clock.yaml", "pool: clock\nannotations: {muster.dev/simulated-duration: 7s}\nroles: [{count: 1}]")
	h.start("serve", "all", "--config", "muster.yaml", "--data", "data", "--allow-local-processes")
	testkit.Until(t, "the gateway answers", func() bool { return h.command("list").Run() == nil })
	require.ErrorIs(t, os.WriteFile(h.path("data/filler"), make([]byte, 2<<20), 0o600), syscall.ENOSPC)

	h.muster("submit", "gang.yaml")
	testkit.Until(t, "the gang waits", func() bool { return strings.Contains(h.muster("get", "default/g"), "the disk of cluster c is full") })
	h.muster("submit", "--wait", "clock.yaml") // This gang outlasts the start timeout.
	require.NoError(t, os.Remove(h.path("data/filler")))
	h.write("go", "")
	h.assertGangRanOnce()
}
