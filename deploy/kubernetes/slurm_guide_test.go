//go:build e2e

package kubernetes

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
)

// guideCommand runs the kubectl command of SUNK's guide that begins so, and returns its lines' words.
func (s *slurmScene) guideCommand(start string) (rows [][]string) {
	s.t.Helper()
	line := excerpt(s.t, "sunk-gang-scheduling.txt", start, "\n\n", "[WORKLOAD-NAMESPACE]", s.Name)
	for row := range strings.Lines(s.Cluster.Command("sh", "-ec", line).Run(s.t)) {
		rows = append(rows, strings.Fields(row))
	}
	return rows
}

// awaitGuidePods waits until the guide's listing of a label's Pods shows so many, all running.
func (s *slurmScene) awaitGuidePods(label string, count int, header ...string) (rows [][]string) {
	s.t.Helper()
	s.eventually(func(c assert.TestingT) {
		rows = s.guideCommand("kubectl get pods -n \"[WORKLOAD-NAMESPACE]\" \\\n  -l " + label)
		assert.Len(c, rows, count+1)
		for _, row := range rows[1:] {
			assert.Contains(c, row, "Running")
		}
	})
	require.Equal(s.t, header, rows[0])
	return rows[1:]
}

// checkGuidePair takes the NODE and JOBID of a gang's two Pods.
func (s *slurmScene) checkGuidePair(first, second []string) (job string) {
	s.t.Helper()
	assert.NotEqual(s.t, first[0], second[0], "their nodes")
	require.Equal(s.t, first[1], second[1], "their jobs")
	shown := s.slurm.Job(s.t, first[1])
	assert.Subset(s.t, shown, map[string]string{"JobState": "RUNNING", "NumNodes": "2"})
	assert.ElementsMatch(s.t, []string{first[0], second[0]}, s.slurm.Hosts(s.t, shown["NodeList"]))
	return first[1]
}

// awaitTeardown wants the jobs to go, and to go after the Pods, whose sleep ignores SIGTERM.
func (s *slurmScene) awaitTeardown(jobs ...string) {
	s.t.Helper()
	s.eventually(func(c assert.TestingT) {
		held := s.jobs()
		for _, pod := range s.Pods("").Bound().Live() {
			if job := pod.Annotations[sunk+"slurm-job-id"]; slices.Contains(jobs, job) {
				require.Contains(s.t, held, job, "the job of %s, which is still live", pod.Name)
			}
		}
		assert.Empty(c, held, "Slurm's jobs")
	})
}

func testGuideJob(s *slurmScene) {
	manifest := sunkManifest(s.t, "batch/v1")
	s.real().start().Apply(manifest)
	rows := s.awaitGuidePods("batch.kubernetes.io/job-name", 2, "NAME", "PHASE", "NODE", "JOBID")
	job := s.checkGuidePair(rows[0][2:], rows[1][2:])
	s.awaitJobs(job)

	s.Kubectl("delete", "job", "sunk-gang-job")
	s.awaitTeardown(job)
	s.awaitEnd(s.gang("sunk-gang-job"), events.Cancelled, events.ReasonWithdrawn)
}

func testGuideLeaderWorkerSet(s *slurmScene) {
	manifest := sunkManifest(s.t, "leaderworkerset.x-k8s.io/v1")
	s.real().start().Apply(manifest)
	rows := s.awaitGuidePods("leaderworkerset.sigs.k8s.io/name", 4, "NAME", "GROUP", "PHASE", "NODE", "JOBID")
	for i, want := range [][]string{{"sunk-gang-lws-0", "0"}, {"sunk-gang-lws-0-1", "0"}, {"sunk-gang-lws-1", "1"}, {"sunk-gang-lws-1-1", "1"}} {
		assert.Equal(s.t, want, rows[i][:2])
	}
	first, second := s.checkGuidePair(rows[0][3:], rows[1][3:]), s.checkGuidePair(rows[2][3:], rows[3][3:])
	assert.NotEqual(s.t, first, second, "the groups' jobs")
	s.awaitJobs(first, second)

	s.Kubectl("delete", "leaderworkerset", "sunk-gang-lws")
	s.awaitTeardown(first, second)
}
