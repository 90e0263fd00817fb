//go:build e2e

// Package deploy tests docker-compose.yaml on a real Docker engine, with stand-in base
// images. As root: go test -tags e2e ./deploy/...
package deploy

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	natsCLI   = "github.com/nats-io/natscli/nats@v0.5.0"
	inTestbed = "MUSTER_IN_TESTBED"
	// timeout bounds any one command or condition, and allows for a busy machine.
	timeout      = 2 * time.Minute
	pollInterval = 200 * time.Millisecond
)

func TestMain(m *testing.M) {
	if os.Getenv(inTestbed) == "" {
		log.Fatalf("enter the testbed: %v", enterTestbed())
	}
	m.Run()
}

// enterTestbed fetches what the tests need while there is still a network. It then runs this test binary
// again, beside a Docker engine. It returns only if it fails.
func enterTestbed() error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	bin := filepath.Join(cache, "muster-testbed", "bin")
	for _, args := range [][]string{{"testbed/stand-ins.sh"}, {"env", "GOBIN=" + bin, "go", "install", natsCLI}} {
		if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, out)
		}
	}
	return syscall.Exec("/usr/bin/env", append([]string{
		"env", inTestbed + "=1", "PATH=" + bin + ":" + os.Getenv("PATH"), "testbed/with-docker.sh",
	}, os.Args...), os.Environ())
}

// dependOnSources opens every folder of the repository. go test tracks what a test opens, and so does not
// reuse a cached result after a change that only the image's build would see.
func dependOnSources(t *testing.T) {
	require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if path == ".git" {
			return fs.SkipDir
		}
		return err
	}))
}

// try runs a command and returns its standard output. It does not use the test's context,
// which has ended by the time that a cleanup runs.
func try(limit time.Duration, stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out), err
}

func run(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	out, err := try(timeout, stdin, args...)
	require.NoError(t, err)
	return out
}

func compose(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, "", append([]string{"docker", "compose"}, args...)...)
}

// muster returns the command line that runs muster in the gateway's container.
func muster(args ...string) []string {
	return append([]string{"docker", "compose", "exec", "-T", "gateway", "muster"}, args...)
}
