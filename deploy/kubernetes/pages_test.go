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

// excerpt cuts a manifest out of somebody else's page, which is kept beside the
// repository: from the first start up to the next end. Changes are old and new texts.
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
	// Prose follows each after a blank line.
	return excerpt(t, "sunk-gang-scheduling.txt", "apiVersion: "+apiVersion, "\n\n", "[SCHEDULER-NAME]", "muster")
}

func testArmadaGang(t *testing.T, b bed) {
	file := excerpt(t, "armada-gang-jobs.txt", "queue: my-team\n", "\nEOF", "alpine:3.21", "busybox:latest")
	s := b.in(t, "default").start()
	id := s.muster.Submit(file)
	s.stories.Await(id, events.Succeeded)
	s.assertNothingLive(id)

	members := s.muster.Get("my-team/my-first-gang").Members
	require.Len(t, members, 3)
	for _, m := range members {
		assert.Equal(t, "gang my-first-gang, size 3\n", s.Kubectl("logs", "-l", "armada_job_id="+m.JobID))
	}
	assert.Equal(t, 3, strings.Count(s.muster.Command("logs", id).Run(t), "gang my-first-gang, size 3"))
}

func testSunkJob(t *testing.T, b bed) {
	manifest := sunkManifest(t, "batch/v1")
	s := b.fake(t, 2).start()
	assert.Equal(t, []int{2}, s.lintSizes(manifest))
	s.Apply(manifest)
	s.awaitSelected("batch.kubernetes.io/job-name=sunk-gang-job", 2, 0)
	assert.Equal(t, 2, s.stories.Await(s.gang("sunk-gang-job"), events.Running).Gang.Min)

	s.Kubectl("delete", "job", "sunk-gang-job")
	s.awaitEnd(s.gang("sunk-gang-job"), events.Cancelled, events.ReasonWithdrawn)
	s.awaitNothingBooked()
}

func testSunkLeaderWorkerSet(t *testing.T, b bed) {
	manifest := sunkManifest(t, "leaderworkerset.x-k8s.io/v1")
	s := b.fake(t, 2).start()
	assert.Equal(t, []int{2, 2}, s.lintSizes(manifest))
	s.Apply(manifest)
	s.awaitSelected("leaderworkerset.sigs.k8s.io/name=sunk-gang-lws", 4, 0)
	leaders := []string{"sunk-gang-lws-0", "sunk-gang-lws-1"}
	for _, leader := range leaders {
		running := s.stories.Await(s.gang(leader), events.Running)
		assert.Equal(t, 2, running.Gang.Min)
		assert.Subset(t, s.Pod(leader).Annotations, bindingAnnotations(running.Subject, 0, 2, leader))
		assert.Subset(t, s.Pod(leader+"-1").Annotations, bindingAnnotations(running.Subject, 1, 2, leader))
	}

	s.Kubectl("delete", "leaderworkerset", "sunk-gang-lws")
	for _, leader := range leaders {
		s.awaitEnd(s.gang(leader), events.Cancelled, events.ReasonWithdrawn)
	}
	s.awaitNothingBooked()
}

func testPodGroupPage(t *testing.T, b bed) {
	group := excerpt(t, "podgroup-policy.txt", "apiVersion: scheduling.x-k8s.io", "```")
	workers := excerpt(t, "podgroup-policy.txt", "apiVersion: apps/v1", "```",
		"schedulerName: volcano", "schedulerName: muster", "tensorflow/tensorflow:latest-gpu", "busybox:latest")
	s := b.in(t, "data-science").withNodes(2).start()
	assert.Equal(t, []int{3}, s.lintSizes(testbed.Manifest(t, group, workers)))
	s.Apply(group, workers)
	s.awaitSelected("app=ml-worker", 3, 0)
	assert.Equal(t, 3, s.stories.Await(s.gang("ml-training-group"), events.Running).Gang.Min)
	s.awaitOutput("Running 3", "get", "podgroups.scheduling.x-k8s.io", "ml-training-group", "-o", "jsonpath={.status.phase} {.status.running}")
}

// lintSizes are those of the gangs that muster lint sees.
func (s *scene) lintSizes(manifest string) (sizes []int) {
	out := s.muster.Command("lint", "-o", "json", "-").With(manifest).Run(s.t)
	for _, gang := range testbed.Decode[struct{ Gangs []struct{ Size int } }](s.t, out).Gangs {
		sizes = append(sizes, gang.Size)
	}
	return sizes
}
