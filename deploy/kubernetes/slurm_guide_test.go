//go:build e2e

package kubernetes

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
)

// guideCommand runs the kubectl command in SUNK's guide that begins with start. It returns the words of each line of output.
func (f *slurmFixture) guideCommand(start string) (rows [][]string) {
	f.t.Helper()
	line := excerpt(f.t, "sunk-gang-scheduling.txt", start, "\n\n", "[WORKLOAD-NAMESPACE]", f.Name)
	for row := range strings.Lines(f.Cluster.Command("sh", "-ec", line).Run(f.t)) {
		rows = append(rows, strings.Fields(row))
	}
	return rows
}

// awaitGuidePods waits until the guide's command for listing a label's Pods shows count Pods, all running.
func (f *slurmFixture) awaitGuidePods(label string, count int, header ...string) (rows [][]string) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) {
		rows = f.guideCommand("kubectl get pods -n \"[WORKLOAD-NAMESPACE]\" \\\n  -l " + label)
		assert.Len(c, rows, count+1)
		for _, row := range rows[1:] {
			assert.Contains(c, row, "Running")
		}
	})
	require.Equal(f.t, header, rows[0])
	return rows[1:]
}

// checkGuidePair checks the columns NODE and JOBID of a gang's two Pods, and returns their Slurm job.
func (f *slurmFixture) checkGuidePair(first, second []string) (job string) {
	f.t.Helper()
	assert.NotEqual(f.t, first[0], second[0], "their nodes")
	require.Equal(f.t, first[1], second[1], "their jobs")
	shown := f.slurm.Job(f.t, first[1])
	assert.Subset(f.t, shown, map[string]string{"JobState": "RUNNING", "NumNodes": "2"})
	assert.ElementsMatch(f.t, []string{first[0], second[0]}, f.slurm.Hosts(f.t, shown["NodeList"]))
	return first[1]
}

// awaitTeardown waits until the jobs are gone, and fails if a job goes before its Pods.
// The Pods are slow to stop, since sleep ignores SIGTERM.
func (f *slurmFixture) awaitTeardown(jobs ...string) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) {
		held := f.jobs()
		for _, pod := range f.Pods("").Bound().Live() {
			if job := pod.Annotations[sunk+"slurm-job-id"]; slices.Contains(jobs, job) {
				require.Contains(f.t, held, job, "the job of %s, which is still live", pod.Name)
			}
		}
		assert.Empty(c, held, "Slurm's jobs")
	})
}

func testGuideJob(f *slurmFixture) {
	manifest := sunkManifest(f.t, "batch/v1")
	f.withKubelets().start().Apply(manifest)
	rows := f.awaitGuidePods("batch.kubernetes.io/job-name", 2, "NAME", "PHASE", "NODE", "JOBID")
	job := f.checkGuidePair(rows[0][2:], rows[1][2:])
	f.awaitJobs(job)

	f.Kubectl("delete", "job", "sunk-gang-job")
	f.awaitTeardown(job)
	f.awaitEnd(f.gang("sunk-gang-job"), events.Cancelled, events.ReasonWithdrawn)
}

func testGuideLeaderWorkerSet(f *slurmFixture) {
	manifest := sunkManifest(f.t, "leaderworkerset.x-k8s.io/v1")
	f.withKubelets().start().Apply(manifest)
	rows := f.awaitGuidePods("leaderworkerset.sigs.k8s.io/name", 4, "NAME", "GROUP", "PHASE", "NODE", "JOBID")
	for i, want := range [][]string{{"sunk-gang-lws-0", "0"}, {"sunk-gang-lws-0-1", "0"}, {"sunk-gang-lws-1", "1"}, {"sunk-gang-lws-1-1", "1"}} {
		assert.Equal(f.t, want, rows[i][:2])
	}
	first, second := f.checkGuidePair(rows[0][3:], rows[1][3:]), f.checkGuidePair(rows[2][3:], rows[3][3:])
	assert.NotEqual(f.t, first, second, "the groups' jobs")
	f.awaitJobs(first, second)

	f.Kubectl("delete", "leaderworkerset", "sunk-gang-lws")
	f.awaitTeardown(first, second)
}
