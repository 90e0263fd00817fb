//go:build e2e

package kubernetes

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// excerpt cuts a manifest out of another project's documentation, which is kept beside the repository. It takes the text
// from the first occurrence of start up to the next occurrence of end. changes are pairs of an old and a new text.
func excerpt(t *testing.T, page, start, end string, changes ...string) string {
	t.Helper()
	path := "../shared/seeds/" + page
	text, err := os.ReadFile(testkit.Path(path))
	if os.IsNotExist(err) {
		t.Skipf("%s is absent", path)
	}
	require.NoError(t, err)
	_, rest, found := strings.Cut(string(text), start)
	require.True(t, found, "%s has no %q", path, start)
	rest, _, found = strings.Cut(rest, end)
	require.True(t, found, "%s has no %q", path, end)
	return strings.NewReplacer(changes...).Replace(start + rest)
}

func sunkManifest(t *testing.T, apiVersion string) string {
	// Each manifest on the page ends at a blank line.
	return excerpt(t, "sunk-gang-scheduling.txt", "apiVersion: "+apiVersion, "\n\n", "[SCHEDULER-NAME]", "muster")
}

func testArmadaGang(t *testing.T, suite testSuite) {
	file := excerpt(t, "armada-gang-jobs.txt", "queue: my-team\n", "\nEOF", "alpine:3.21", "busybox:latest")
	f := suite.newFixture(t, "default").start()
	id := f.muster.Submit(file)
	f.eventLog.Await(id, events.Succeeded)
	f.assertNothingLive(id)

	members := f.muster.Get("my-team/my-first-gang").Members
	require.Len(t, members, 3)
	for _, m := range members {
		assert.Equal(t, "gang my-first-gang, size 3\n", f.Kubectl("logs", "-l", "armada_job_id="+m.JobID))
	}
	assert.Equal(t, 3, strings.Count(f.muster.Command("logs", id).Run(t), "gang my-first-gang, size 3"))
}

func testSunkJob(t *testing.T, suite testSuite) {
	manifest := sunkManifest(t, "batch/v1")
	f := suite.newFakeFixture(t, 2).start()
	assert.Equal(t, []int{2}, f.lintSizes(manifest))
	f.Apply(manifest)
	f.awaitSelected("batch.kubernetes.io/job-name=sunk-gang-job", 2, 0)
	assert.Equal(t, 2, f.eventLog.Await(f.gang("sunk-gang-job"), events.Running).Gang.Min)

	f.Kubectl("delete", "job", "sunk-gang-job")
	f.awaitEnd(f.gang("sunk-gang-job"), events.Cancelled, events.ReasonWithdrawn)
	f.awaitNothingBooked()
}

func testSunkLeaderWorkerSet(t *testing.T, suite testSuite) {
	manifest := sunkManifest(t, "leaderworkerset.x-k8s.io/v1")
	f := suite.newFakeFixture(t, 2).start()
	assert.Equal(t, []int{2, 2}, f.lintSizes(manifest))
	f.Apply(manifest)
	f.awaitSelected("leaderworkerset.sigs.k8s.io/name=sunk-gang-lws", 4, 0)
	leaders := []string{"sunk-gang-lws-0", "sunk-gang-lws-1"}
	for _, leader := range leaders {
		running := f.eventLog.Await(f.gang(leader), events.Running)
		assert.Equal(t, 2, running.Gang.Min)
		assert.Subset(t, f.Pod(leader).Annotations, bindingAnnotations(running.Subject, 0, 2, leader))
		assert.Subset(t, f.Pod(leader+"-1").Annotations, bindingAnnotations(running.Subject, 1, 2, leader))
	}

	f.Kubectl("delete", "leaderworkerset", "sunk-gang-lws")
	for _, leader := range leaders {
		f.awaitEnd(f.gang(leader), events.Cancelled, events.ReasonWithdrawn)
	}
	f.awaitNothingBooked()
}

func testPodGroupPage(t *testing.T, suite testSuite) {
	group := excerpt(t, "podgroup-policy.txt", "apiVersion: scheduling.x-k8s.io", "```")
	workers := excerpt(t, "podgroup-policy.txt", "apiVersion: apps/v1", "```",
		"schedulerName: volcano", "schedulerName: muster", "tensorflow/tensorflow:latest-gpu", "busybox:latest")
	f := suite.newFixture(t, "data-science").withNodes(2).start()
	assert.Equal(t, []int{3}, f.lintSizes(testbed.Manifest(t, group, workers)))
	f.Apply(group, workers)
	f.awaitSelected("app=ml-worker", 3, 0)
	assert.Equal(t, 3, f.eventLog.Await(f.gang("ml-training-group"), events.Running).Gang.Min)
	f.awaitOutput("Running 3", "get", "podgroups.scheduling.x-k8s.io", "ml-training-group", "-o", "jsonpath={.status.phase} {.status.running}")
}

// lintSizes returns the sizes of the gangs that muster lint finds in the manifest.
func (f *fixture) lintSizes(manifest string) (sizes []int) {
	out := f.muster.Command("lint", "-o", "json", "-").WithStdin(manifest).Run(f.t)
	for _, gang := range testbed.Decode[struct{ Gangs []struct{ Size int } }](f.t, out).Gangs {
		sizes = append(sizes, gang.Size)
	}
	return sizes
}
