//go:build e2e

package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
)

var forbiddenByRBAC = regexp.MustCompile(`forbidden: User \S+ cannot .*`)

// Muster is an installation that belongs to one test: a configuration and a NATS server.
type Muster struct {
	// AllowForbidden allows calls that RBAC forbids. Otherwise any such call in a service's log fails the test.
	AllowForbidden bool

	t          testing.TB
	program    string
	configPath string
	natsURL    string
}

// BuildMuster compiles muster, and returns the path of the binary.
func BuildMuster(t testing.TB) string { return Build(t, "muster", testkit.Path("cmd/muster")) }

// Install writes the configuration and starts NATS. It starts no service.
func Install(t testing.TB, program, config string) *Muster {
	t.Helper()
	configPath := filepath.Join(t.TempDir(), "muster.yaml")
	require.NoError(t, os.WriteFile(configPath, []byte(config), 0o600))
	return &Muster{t: t, program: program, configPath: configPath, natsURL: startNATS(t)}
}

func startNATS(t testing.TB) (url string) { return testkit.Server(t, t.TempDir(), -1).ClientURL() }

// Serve starts one process with the services, and waits until it serves. The returned function sends it SIGKILL.
func (m *Muster) Serve(services ...string) (kill func()) {
	t := m.t
	t.Helper()
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	readLog := func() string {
		text, err := os.ReadFile(log.Name())
		require.NoError(t, err)
		return string(text)
	}
	cmd := exec.Command(m.program, append([]string{"serve", "--config", m.configPath, "--server", m.natsURL, "--data", dir}, services...)...)
	cmd.Stderr = log
	kill = startDaemon(t, "muster serve", cmd)
	require.NoError(t, log.Close())

	t.Cleanup(func() {
		kill()
		// The log is checked because a forbidden call may fail in a way that no test would notice.
		if !m.AllowForbidden {
			assert.Empty(t, forbiddenByRBAC.FindAllString(readLog(), 3))
		}
		if t.Failed() {
			t.Logf("muster serve %s:\n%s", services, readLog())
		}
	})
	Eventually(t, func(c assert.TestingT) { assert.Contains(c, readLog(), "msg=serving") })
	return kill
}

// Backup copies the store, and returns the copy's folder. The services must have been stopped.
func (m *Muster) Backup() string {
	m.t.Helper()
	dir := filepath.Join(m.t.TempDir(), "backup")
	Eventually(m.t, func(c assert.TestingT) {
		_, err := m.Command("backup", dir).Try()
		assert.NoError(c, err)
	})
	return dir
}

// Restore restores a backup into a new NATS server. Services and commands that start afterwards use that server.
func (m *Muster) Restore(dir string) {
	m.t.Helper()
	m.natsURL = startNATS(m.t)
	m.Command("restore", dir).Run(m.t)
}

// Command returns a muster command for the installation.
func (m *Muster) Command(args ...string) Command {
	return Command{Args: append([]string{m.program}, args...), Env: []string{"NATS_URL=" + m.natsURL}}
}

// Submit submits a job file that has one gang, and returns the gang's id.
func (m *Muster) Submit(file string) string {
	m.t.Helper()
	output := m.Command("submit", "-o", "json", "-").WithStdin(file).Run(m.t)
	verdict := Decode[events.Verdict](m.t, output)
	require.Len(m.t, verdict.Gangs, 1)
	return verdict.Gangs[0].ID
}

// Get returns what "muster get" says of a gang, which must exist.
func (m *Muster) Get(gang string) query.Gang {
	m.t.Helper()
	return Decode[query.Gang](m.t, m.Command("get", "-o", "json", gang).Run(m.t))
}

// AwaitReason waits until "muster why" gives the reason, and returns the message that comes with it.
func (m *Muster) AwaitReason(gang string, reason events.Reason) (message string) {
	m.t.Helper()
	Eventually(m.t, func(c assert.TestingT) {
		output, err := m.Command("why", "-o", "json", gang).Try()
		if assert.NoError(c, err) {
			why := Decode[query.Explanation](m.t, output)
			assert.Equal(c, reason, why.Reason, "%s is %s: %s", gang, why.State, why.Message)
			message = why.Message
		}
	})
	return message
}
