package testenv

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// startProcess runs a command as an environment's only process. The context ends if the environment fails.
func startProcess(t *testing.T, command ...string) (context.Context, *Process) {
	ctx, fail := context.WithCancelCause(t.Context())
	env := &Env{dir: t.TempDir(), fail: fail}
	require.NoError(t, os.Mkdir(env.path(logsDir), 0o700))
	require.NoError(t, os.Mkdir(env.path(membersDir), 0o700))
	var err error
	env.reaper, err = StartReaper(env.path(membersDir))
	require.NoError(t, err)
	t.Cleanup(env.close)
	process, err := env.newProcess("place", 0)
	require.NoError(t, err)
	process.command = command
	require.NoError(t, process.Start())
	return ctx, process
}

func TestOnlyADeathOfItsOwnFailsTheRig(t *testing.T) {
	t.Parallel()
	ctx, process := startProcess(t, "sleep", "600")
	process.Kill()
	require.NoError(t, ctx.Err())

	process.command = []string{"true"}
	require.NoError(t, process.Start())
	<-ctx.Done()
	require.ErrorContains(t, context.Cause(ctx), "place-0 ended by itself")
}

func TestTheGuardEndsEvenAPausedProcess(t *testing.T) {
	t.Parallel()
	_, process := startProcess(t, "sleep", "600")
	process.Pause()
	process.env.reaper.Reap() // This closes the pipe, as the kernel does when the load test is killed.
	<-process.current.exited
	require.NoDirExists(t, process.env.path(membersDir))
}
