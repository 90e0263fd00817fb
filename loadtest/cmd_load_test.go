package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/load"
)

func TestABadURLIsNotQuoted(t *testing.T) {
	for _, server := range []string{"", "nats://se%cret@127.0.0.1:1", "nats://se/cret@127.0.0.1:1", "nats://se,cret@127.0.0.1:1", "nats://se#cret@127.0.0.1:1", "secret"} {
		require.ErrorIs(t, checkURL(server), errBadURL, server)
	}
	assert.NoError(t, checkURL("nats://se%2Ccret@127.0.0.1:1"))
}

func TestLoadFailsIfItProvesNothing(t *testing.T) {
	const clusters = "clusters: [{name: main, simulated: {nodes: [{name: n, count: 4, resources: {cpu: 8}}]}}]\n"
	dir := t.TempDir()
	settings, err := config.Parse("config", []byte(clusters+"queues: [{name: ours}]"))
	require.NoError(t, err)
	muster, err := app.Embed(t.Context(), app.Options{Config: settings, Data: dir, Log: testkit.Log(t)}, 0, "token")
	require.NoError(t, err)
	defer muster.Close()
	other := filepath.Join(dir, "other.yaml")
	require.NoError(t, os.WriteFile(other, []byte(clusters+"queues: [{name: theirs}]"), 0o600))
	server := "nats://token@" + muster.Server.Addr().String()

	for args, want := range map[string]string{"--gangs 5": `valid files were rejected; .*theirs`, "--duration 1ns": "no gang was submitted"} {
		cmd := loadCommand()
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		cmd.SetArgs(append(strings.Fields(args), "--server", server, "--config", other))
		assert.Regexp(t, want, cmd.ExecuteContext(t.Context()))
	}

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	_, err = muster.Conn.Subscribe(events.SubmitSubject("theirs"), func(*nats.Msg) { interrupt() })
	require.NoError(t, err)
	recorded, err := load.Run(ctx, muster.Conn, load.Options{Config: []byte(clusters + "queues: [{name: theirs}]"), Duration: testkit.Patience})
	require.Error(t, err)
	require.NoError(t, recorded.Save(dir))
	_, err = history.Load(dir)
	assert.ErrorContains(t, err, "the load was interrupted")
}
