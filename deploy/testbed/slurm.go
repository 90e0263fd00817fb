//go:build e2e

package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Slurm is a cluster of slurm-up.sh. Its commands are root's.
type Slurm struct {
	// URL is slurmrestd's.
	URL string

	dir string
	// munged is a process that is in the chroot for as long as the cluster is up.
	munged string
}

// SlurmUp starts a cluster with the nodes n1, n2 and so on. The knobs are slurm-up.sh's, as NAME=VALUE.
func SlurmUp(t testing.TB, nodes int, knobs ...string) *Slurm {
	t.Helper()
	// The chroot shares only /tmp, and slurmrestd, which is not root, could not enter a test's own folder.
	dir, err := os.MkdirTemp("/tmp", "slurm") //nolint:usetesting // see above
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	port := freePorts(t, 18000, 11+nodes)
	s := &Slurm{URL: fmt.Sprint("http://127.0.0.1:", port+1), dir: dir}
	atEnd(t, script("with-slurm-24.sh", "slurm-up.sh", "down", dir))
	up := script("with-slurm-24.sh", "slurm-up.sh", dir, strconv.Itoa(nodes), strconv.Itoa(port))
	up.Env = knobs
	up.Run(t)
	pid, err := os.ReadFile(filepath.Join(dir, "run", "munged.pid"))
	require.NoError(t, err)
	s.munged = strings.TrimSpace(string(pid))
	return s
}

// Command runs one of Slurm's against the cluster.
func (s *Slurm) Command(args ...string) Command {
	// Joining the daemons' mounts costs far less than making them again.
	return Command{
		Args: append([]string{"nsenter", "--target", s.munged, "--mount", "--root", "--wd"}, args...),
		Env:  []string{"SLURM_CONF=" + filepath.Join(s.dir, "slurm.conf"), "PATH=/mnt:/usr/sbin:/usr/bin"},
	}
}

// Stop stops a daemon, such as slurmctld or n1.
func (s *Slurm) Stop(t testing.TB, daemon string) {
	t.Helper()
	s.Command("slurm-up.sh", "stop", s.dir, daemon).Run(t)
}

// Start starts it again.
func (s *Slurm) Start(t testing.TB, daemon string) {
	t.Helper()
	s.Command("slurm-up.sh", "start", s.dir, daemon).Run(t)
}

// Token makes one for root.
func (s *Slurm) Token(t testing.TB, lifespan time.Duration) string {
	t.Helper()
	out := s.Command("scontrol", "token", "username=root", fmt.Sprint("lifespan=", int(lifespan.Seconds()))).Run(t)
	return strings.TrimPrefix(strings.TrimSpace(out), "SLURM_JWT=")
}

// Job has the fields of "scontrol show job", each up to its first space.
func (s *Slurm) Job(t testing.TB, id string) map[string]string {
	t.Helper()
	fields := map[string]string{}
	for field := range strings.FieldsSeq(s.Command("scontrol", "show", "job", id).Run(t)) {
		if key, value, ok := strings.Cut(field, "="); ok {
			fields[key] = value
		}
	}
	return fields
}

// Hosts spells out a list such as n[1-3].
func (s *Slurm) Hosts(t testing.TB, list string) []string {
	t.Helper()
	return strings.Fields(s.Command("scontrol", "show", "hostnames", list).Run(t))
}

// Queue has the ids of the jobs that squeue shows, among those whose name has a text.
func (s *Slurm) Queue(t testing.TB, text string, flags ...string) (ids []string) {
	t.Helper()
	for line := range strings.Lines(s.Command(append([]string{"squeue", "--noheader", "--format=%A %j"}, flags...)...).Run(t)) {
		if id, name, _ := strings.Cut(line, " "); strings.Contains(name, text) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Granted is when a job got its nodes. It is from slurmctld's log, since a job's own times are whole seconds.
func (s *Slurm) Granted(t testing.TB, id string) time.Time {
	t.Helper()
	log, err := os.ReadFile(filepath.Join(s.dir, "log", "slurmctld.timed.log"))
	require.NoError(t, err)
	match := regexp.MustCompile(`(?m)^\[(\S+)\] .*(?:Allocate|Started) JobId=` + id + ` `).FindSubmatch(log)
	require.NotNil(t, match, "slurmctld has logged no start of job %s", id)
	at, err := time.Parse(time.RFC3339, string(match[1]))
	require.NoError(t, err)
	return at
}
