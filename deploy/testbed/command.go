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
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

// commandLimit covers a first build.
const commandLimit = 10 * time.Minute

// Command is a program to run to its end.
type Command struct {
	Args, Env []string
	Stdin     string
}

// With gives the command its standard input.
func (c Command) With(stdin string) Command {
	c.Stdin = stdin
	return c
}

// Try returns the standard output. Its error has the standard error too.
func (c Command) Try() (string, error) {
	// Not the test's context, which has ended by the time of a cleanup.
	ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), c.Env...), strings.NewReader(c.Stdin), &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(c.Args, " "), err, out, &stderr)
	}
	return string(out), err
}

// Run is Try for a command that must succeed.
func (c Command) Run(t testing.TB) string {
	t.Helper()
	out, err := c.Try()
	require.NoError(t, err)
	return out
}

func script(name string, args ...string) Command {
	return Command{Args: append([]string{testkit.Path("deploy/testbed/" + name)}, args...)}
}

// Build compiles a program, and returns its path. It is static, so that an image can hold it.
func Build(t testing.TB, name, pkg string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	// CGO_ENABLED=0 would compile most dependencies a second time.
	Command{Args: []string{"go", "build", "-ldflags=-s -w -linkmode=external -extldflags=-static", "-o", path, pkg}}.Run(t)
	return path
}
