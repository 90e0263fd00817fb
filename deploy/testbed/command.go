//go:build e2e

package testbed

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

// commandTimeout is long enough for a build with an empty cache.
const commandTimeout = 10 * time.Minute

// Command is a program that runs to its end.
type Command struct {
	Args []string
	// Env is added to the test's own environment.
	Env   []string
	Stdin string
}

// WithStdin returns the command with that standard input.
func (c Command) WithStdin(stdin string) Command {
	c.Stdin = stdin
	return c
}

// Try runs the command, and returns its standard output. The error includes both outputs.
func (c Command) Try() (string, error) {
	// The test's context would not do, since it has ended by the time that a cleanup runs a command.
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.Stdin = strings.NewReader(c.Stdin)
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(c.Args, " "), err, stdout, &stderr)
	}
	return string(stdout), err
}

// Run is like Try, and fails the test if the command fails.
func (c Command) Run(t testing.TB) string {
	t.Helper()
	stdout, err := c.Try()
	require.NoError(t, err)
	return stdout
}

// script returns a command for one of the shell scripts in this folder.
func script(name string, args ...string) Command {
	return Command{Args: append([]string{testkit.Path("deploy/testbed/" + name)}, args...)}
}

// Build compiles a program, and returns its path. The program is static, so that an image can hold it.
func Build(t testing.TB, name, pkg string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	// CGO_ENABLED=0 would also give a static program, but would compile most dependencies a second time.
	Command{Args: []string{"go", "build", "-ldflags=-s -w -linkmode=external -extldflags=-static", "-o", path, pkg}}.Run(t)
	return path
}

// runAtExit runs a command when the test ends. A test that times out or is interrupted runs no cleanup,
// so the command is left to a detached shell that waits for its input to close, which happens however the test ends.
func runAtExit(t testing.TB, command Command) {
	shell := exec.Command("sh", append([]string{"-c", `read -r _; exec "$@"`, "sh"}, command.Args...)...)
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := shell.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, shell.Start())
	t.Cleanup(func() {
		assert.NoError(t, input.Close())
		assert.NoError(t, shell.Wait(), "take the cluster down")
	})
}

// startDaemon starts a process that dies with the test's process at the latest. The returned function kills it,
// and fails the test if it had already ended. That function may be called more than once.
func startDaemon(t testing.TB, name string, cmd *exec.Cmd) (kill func()) {
	t.Helper()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	return sync.OnceFunc(func() {
		require.NoError(t, cmd.Process.Kill())
		assert.EqualError(t, cmd.Wait(), "signal: killed", name+" ended by itself")
	})
}
