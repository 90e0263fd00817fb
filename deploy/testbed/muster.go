//go:build e2e

package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// Muster is an installation of one test's own: a configuration and a NATS server.
type Muster struct {
	// MayBeRefused allows calls that RBAC refuses, which otherwise fail the test.
	MayBeRefused bool

	t                    testing.TB
	program, config, url string
}

// BuildMuster returns the path of the binary.
func BuildMuster(t testing.TB) string { return Build(t, "muster", testkit.Path("cmd/muster")) }

// Install starts NATS, and no service.
func Install(t testing.TB, program, config string) *Muster {
	t.Helper()
	m := &Muster{t: t, program: program, config: filepath.Join(t.TempDir(), "muster.yaml"), url: testkit.Server(t, t.TempDir(), -1).ClientURL()}
	require.NoError(t, os.WriteFile(m.config, []byte(config), 0o600))
	return m
}

// Serve starts a process with some services, and returns a way to kill -9 it.
func (m *Muster) Serve(services ...string) (kill func()) {
	t := m.t
	t.Helper()
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	logged := func() string {
		text, err := os.ReadFile(log.Name())
		require.NoError(t, err)
		return string(text)
	}
	cmd := exec.Command(m.program, append([]string{"serve", "--config", m.config, "--server", m.url, "--data", dir}, services...)...)
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	require.NoError(t, log.Close())

	kill = sync.OnceFunc(func() {
		require.NoError(t, cmd.Process.Kill())
		assert.EqualError(t, cmd.Wait(), "signal: killed", "muster serve ended by itself")
	})
	t.Cleanup(func() {
		kill()
		// A call that the roles refuse may be one whose failure no test would notice.
		if !m.MayBeRefused {
			assert.Empty(t, regexp.MustCompile(`forbidden: User \S+ cannot .*`).FindAllString(logged(), 3))
		}
		if t.Failed() {
			t.Logf("muster serve %s:\n%s", services, logged())
		}
	})
	Eventually(t, func(c assert.TestingT) { assert.Contains(c, logged(), "msg=serving") })
	return kill
}

// Backup returns the folder of a copy of the store. The services must have been stopped.
func (m *Muster) Backup() string {
	m.t.Helper()
	dir := filepath.Join(m.t.TempDir(), "backup")
	Eventually(m.t, func(c assert.TestingT) {
		_, err := m.Command("backup", dir).Try()
		assert.NoError(c, err)
	})
	return dir
}

// Restore moves the installation to a new NATS server that has a backup.
func (m *Muster) Restore(dir string) {
	m.t.Helper()
	m.url = testkit.Server(m.t, m.t.TempDir(), -1).ClientURL()
	m.Command("restore", dir).Run(m.t)
}

// Command is a client command against the installation.
func (m *Muster) Command(args ...string) Command {
	return Command{Args: append([]string{m.program}, args...), Env: []string{"NATS_URL=" + m.url}}
}

// Submit returns the id of a job file's one gang.
func (m *Muster) Submit(file string) string {
	m.t.Helper()
	verdict := Decode[events.Verdict](m.t, m.Command("submit", "-o", "json", "-").With(file).Run(m.t))
	require.Len(m.t, verdict.Gangs, 1)
	return verdict.Gangs[0].ID
}

// Get is what "muster get" says of a gang that must exist.
func (m *Muster) Get(gang string) query.Gang {
	m.t.Helper()
	return Decode[query.Gang](m.t, m.Command("get", "-o", "json", gang).Run(m.t))
}

// AwaitReason waits until "muster why" gives a reason, and returns its message.
func (m *Muster) AwaitReason(gang string, reason events.Reason) (message string) {
	m.t.Helper()
	Eventually(m.t, func(c assert.TestingT) {
		if out, err := m.Command("why", "-o", "json", gang).Try(); assert.NoError(c, err) {
			why := Decode[query.Explanation](m.t, out)
			assert.Equal(c, reason, why.Reason, "%s is %s: %s", gang, why.State, why.Message)
			message = why.Message
		}
	})
	return message
}
