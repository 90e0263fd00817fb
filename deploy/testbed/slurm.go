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

// Slurm is a Slurm cluster that slurm-up.sh runs in a chroot. Its commands run as root.
type Slurm struct {
	// URL is the address of slurmrestd.
	URL string

	dir string
	// mungedPID is a process that stays in the chroot for as long as the cluster is up. Commands enter the chroot through it.
	mungedPID string
}

// StartSlurm starts a cluster with the nodes n1, n2 and so on, which runs until the test ends.
// env has settings for slurm-up.sh, as NAME=VALUE.
func StartSlurm(t testing.TB, nodes int, env ...string) *Slurm {
	t.Helper()
	dir, err := makeSlurmDir()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	firstPort := findFreePorts(t, 18000, 11+nodes)
	runAtExit(t, script("with-slurm-24.sh", "slurm-up.sh", "down", dir))
	up := script("with-slurm-24.sh", "slurm-up.sh", dir, strconv.Itoa(nodes), strconv.Itoa(firstPort))
	up.Env = env
	up.Run(t)
	pid, err := os.ReadFile(filepath.Join(dir, "run", "munged.pid"))
	require.NoError(t, err)
	return &Slurm{URL: fmt.Sprint("http://127.0.0.1:", firstPort+1), dir: dir, mungedPID: strings.TrimSpace(string(pid))}
}

// makeSlurmDir does not use the test's own temporary folder. The chroot shares only /tmp,
// and slurmrestd, which does not run as root, could not enter a test's folder.
func makeSlurmDir() (string, error) { return os.MkdirTemp("/tmp", "slurm") }

// Command returns one of Slurm's commands, such as squeue, for the cluster.
func (s *Slurm) Command(args ...string) Command {
	// Entering the daemons' mount namespace costs far less than making the mounts again.
	return Command{
		Args: append([]string{"nsenter", "--target", s.mungedPID, "--mount", "--root", "--wd"}, args...),
		Env:  []string{"SLURM_CONF=" + filepath.Join(s.dir, "slurm.conf"), "PATH=/mnt:/usr/sbin:/usr/bin"},
	}
}

// Stop stops a daemon, such as slurmctld or n1.
func (s *Slurm) Stop(t testing.TB, daemon string) {
	t.Helper()
	s.Command("slurm-up.sh", "stop", s.dir, daemon).Run(t)
}

// Start starts a daemon that was stopped.
func (s *Slurm) Start(t testing.TB, daemon string) {
	t.Helper()
	s.Command("slurm-up.sh", "start", s.dir, daemon).Run(t)
}

// Token returns a new JWT for root.
func (s *Slurm) Token(t testing.TB, lifespan time.Duration) string {
	t.Helper()
	output := s.Command("scontrol", "token", "username=root", fmt.Sprint("lifespan=", int(lifespan.Seconds()))).Run(t)
	return strings.TrimPrefix(strings.TrimSpace(output), "SLURM_JWT=")
}

// Job returns the fields of "scontrol show job". Each value is cut at its first space.
func (s *Slurm) Job(t testing.TB, id string) map[string]string {
	t.Helper()
	output := s.Command("scontrol", "show", "job", id).Run(t)
	fields := map[string]string{}
	for field := range strings.FieldsSeq(output) {
		if key, value, ok := strings.Cut(field, "="); ok {
			fields[key] = value
		}
	}
	return fields
}

// Hosts expands a host list such as n[1-3].
func (s *Slurm) Hosts(t testing.TB, list string) []string {
	t.Helper()
	return strings.Fields(s.Command("scontrol", "show", "hostnames", list).Run(t))
}

// JobIDs returns the ids of the jobs that squeue shows, and whose names contain namePart.
func (s *Slurm) JobIDs(t testing.TB, namePart string, squeueFlags ...string) []string {
	t.Helper()
	output := s.Command(append([]string{"squeue", "--noheader", "--format=%A %j"}, squeueFlags...)...).Run(t)
	var ids []string
	for line := range strings.Lines(output) {
		id, name, _ := strings.Cut(line, " ")
		if strings.Contains(name, namePart) {
			ids = append(ids, id)
		}
	}
	return ids
}

// AllocatedAt returns when a job got its nodes. It reads slurmctld's log, since a job's own times are whole seconds.
func (s *Slurm) AllocatedAt(t testing.TB, id string) time.Time {
	t.Helper()
	log, err := os.ReadFile(filepath.Join(s.dir, "log", "slurmctld.timed.log"))
	require.NoError(t, err)
	match := regexp.MustCompile(`(?m)^\[(\S+)\] .*(?:Allocate|Started) JobId=` + id + ` `).FindSubmatch(log)
	require.NotNil(t, match, "slurmctld has logged no start of job %s", id)
	at, err := time.Parse(time.RFC3339, string(match[1]))
	require.NoError(t, err)
	return at
}
