package testenv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// checkoutPath returns the path of a file in the checkout that holds the working directory.
func checkoutPath(ctx context.Context, path string) (string, error) {
	root, err := output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/muster-scheduler/muster"))
	if err != nil {
		return "", fmt.Errorf("find %s; run this in Muster's checkout: %w", path, err)
	}
	return filepath.Join(strings.TrimSpace(root), path), nil
}

// output runs a command, and returns its standard output. The error includes its standard error.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, &stderr)
	}
	return string(stdout), nil
}

// withEnv adds variables, as NAME=VALUE, to those that the command inherits.
func withEnv(cmd *exec.Cmd, variables ...string) *exec.Cmd {
	cmd.Env = append(os.Environ(), variables...)
	return cmd
}

// runAtExit has a command run when runNow is called, or else when the load test ends. A detached shell
// waits for its input to close, which happens however the load test ends.
func runAtExit(command ...string) (runNow func() error, err error) {
	shell := exec.Command("/bin/sh", append([]string{"-c", `read -r _; exec "$@"`, "sh"}, command...)...)
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := shell.Start(); err != nil {
		return nil, err
	}
	return func() error {
		if err := errors.Join(input.Close(), shell.Wait()); err != nil {
			return fmt.Errorf("%s: %w", strings.Join(command, " "), err)
		}
		return nil
	}, nil
}
