package rig

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// started runs a command as a rig's only process. The context ends if the rig fails.
func started(t *testing.T, command ...string) (context.Context, *Process) {
	ctx, fail := context.WithCancelCause(t.Context())
	r := &Rig{dir: t.TempDir(), fail: fail}
	require.NoError(t, os.Mkdir(r.path("logs"), 0o700))
	require.NoError(t, os.Mkdir(r.path("members"), 0o700))
	var err error
	r.guard, err = StartGuard(r.path("members"))
	require.NoError(t, err)
	t.Cleanup(r.close)
	p, err := r.newProcess("place", 0)
	require.NoError(t, err)
	p.command = command
	require.NoError(t, p.Start())
	return ctx, p
}

func TestOnlyADeathOfItsOwnFailsTheRig(t *testing.T) {
	t.Parallel()
	ctx, p := started(t, "sleep", "600")
	p.Kill()
	require.NoError(t, ctx.Err())

	p.command = []string{"true"}
	require.NoError(t, p.Start())
	<-ctx.Done()
	require.ErrorContains(t, context.Cause(ctx), "place-0 ended by itself")
}

func TestTheGuardEndsEvenAPausedProcess(t *testing.T) {
	t.Parallel()
	_, p := started(t, "sleep", "600")
	p.Pause()
	p.rig.guard.Release() // as the kernel does when the program is killed
	<-p.life.over
	require.NoDirExists(t, p.rig.path("members"))
}
