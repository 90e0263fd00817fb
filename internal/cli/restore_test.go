package cli_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/cli"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestWhatHappenedAfterABackup(t *testing.T) {
	h := newHost(t)
	h.url = testkit.Server(t, t.TempDir(), -1).ClientURL()
	h.write("muster.yaml", "clusters: [{name: c, local: {nodes: [{name: n, resources: {cpu: 1}}]}}]")
	const file = "name: %s\nroles: [{resources: {cpu: 1}, command: [sh, -c, 'echo %[1]s >>ran; %s']}]"
	h.write("ended.yaml", fmt.Sprintf(file, "ended", "until [ -e go ]; do sleep 0.05; done"))
	h.write("started.yaml", fmt.Sprintf(file, "started", "true"))
	serve := func() *exec.Cmd {
		cmd := h.start("serve", "all", "--config", "muster.yaml", "--data", "data", "--allow-local-processes", "--log-level", "warn")
		testkit.Until(t, "it answers", func() bool { return cli.Main([]string{"list", "-s", h.url}, nil, io.Discard, io.Discard) == 0 })
		return cmd
	}
	services := serve()
	h.muster("submit", "ended.yaml", "started.yaml")
	h.awaitLines("ran", 1)
	h.stop(services)
	testkit.Until(t, "the backup is taken", func() bool { return h.command("backup", "backup").Run() == nil })

	services = serve()
	h.write("go", "")
	h.muster("watch", "default/started")
	require.NoError(t, os.Remove(h.path("go")))
	h.muster("submit", "gang.yaml")
	h.awaitLines("starts", 3)
	h.stop(services)

	h.url = testkit.Server(t, t.TempDir(), -1).ClientURL()
	h.muster("restore", "backup")
	serve()
	assert.Contains(t, h.muster("watch", "default/ended"), "default/ended  succeeded")
	// The members of the gang that the backup does not know are left to end by themselves.
	h.write("go", "")
	h.awaitLines("ends", 3)
	testkit.Receive(t, h.membersGone)
	assert.Contains(t, h.muster("watch", "default/started"), "default/started  succeeded")
	assert.Equal(t, []string{"ended", "started"}, h.lines("ran"), "the cluster still knew both")
	assert.Equal(t, 3, strings.Count(h.muster("list"), "\n"))
}

func TestDevGoesOnFromACopyOfItsFolder(t *testing.T) {
	h := newHost(t)
	h.write("once.yaml", "name: once\nclientId: once\nroles: [{command: [echo, hello]}]")
	dev := h.startDev()
	h.muster("submit", "--wait", "once.yaml")
	h.stop(dev)
	require.NoError(t, os.CopyFS(h.path("copy"), os.DirFS(h.path("data"))))
	require.NoError(t, os.RemoveAll(h.path("data")))
	require.NoError(t, os.Rename(h.path("copy"), h.path("data")))
	h.startDev()
	assert.Contains(t, h.muster("submit", "-o", "json", "once.yaml"), `"duplicate":true`)
	assert.Contains(t, h.muster("logs", "default/once"), "hello")
}
