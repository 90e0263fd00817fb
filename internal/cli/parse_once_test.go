package cli_test

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/cli"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// The file is padded until parsing it accounts for most allocations of a command. The services
// run in this process, so their parsing counts too. The test must not be parallel.
func TestACommandParsesAFileOnce(t *testing.T) {
	const simulated = "clusters: [{name: sim, simulated: {nodes: [{name: n}]}}]"
	padding := "padding:\n" + strings.Repeat("- x\n", 100_000)
	jobFile := "jobs: [{podSpec: {containers: [{name: c}]}}]\n" + padding + "queue: ml\n"
	dir := t.TempDir()
	write := func(name, content string) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	jobPath := write("job.yaml", jobFile)
	pod := "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {schedulerName: muster, containers: [{name: c}]}\n"
	manifestPath := write("pod.yaml", pod+padding)
	configPath := write("muster.yaml", simulated)

	settings, err := config.Load(configPath)
	require.NoError(t, err)
	muster, err := app.Embed(t.Context(), app.Options{Config: settings, Data: t.TempDir(), Log: slog.New(slog.DiscardHandler)}, 0, "token")
	require.NoError(t, err)
	defer muster.Close()
	server := "--server=nats://token@" + muster.Server.Addr().String()

	oneParse := testing.AllocsPerRun(1, func() { yamldoc.ParseFile([]byte(jobFile)) })
	for name, args := range map[string][]string{
		"submit":           {"submit", server, jobPath},
		"submit --dry-run": {"submit", "--dry-run", server, jobPath},
		"run":              {"run", "--config", configPath, jobPath},
		"lint a job file":  {"lint", jobPath},
		"lint a manifest":  {"lint", manifestPath},
	} {
		allocations := testing.AllocsPerRun(1, func() { require.Zero(t, cli.Main(args, nil, io.Discard, t.Output()), name) })
		t.Logf("%s allocates as much as %.2f parses", name, allocations/oneParse)
		assert.InDelta(t, 1, allocations/oneParse, 0.4, name)
	}
}
