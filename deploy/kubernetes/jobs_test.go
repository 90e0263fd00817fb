//go:build e2e

package kubernetes

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

var usualStory = []events.Kind{events.Queued, events.Placed, events.Bound, events.Running, events.Succeeded}

func bindingAnnotations(id string, rank, size int, leader string) map[string]string {
	return map[string]string{
		"muster.dev/gang": id, "muster.dev/rank": strconv.Itoa(rank), "muster.dev/size": strconv.Itoa(size), "muster.dev/leader": leader,
	}
}

func testJobStory(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	s.Apply(job("train", 3))
	id, pods := s.awaitRunning("train", 3)
	for rank, pod := range pods {
		assert.Subset(t, pod.Annotations, bindingAnnotations(id, rank, 3, pods[0].Name))
	}

	s.nodes.Exit(0, pods.Names()...)
	assert.Equal(t, &events.Workload{
		Cluster: "test", APIVersion: "batch/v1", Kind: "Job", Namespace: s.Name, Name: "train", UID: string(pods[0].OwnerReferences[0].UID),
	}, s.stories.Await(id, events.Succeeded).Gang.Workload)
	assert.Equal(t, usualStory, s.stories.Kinds(id))
	s.awaitNothingBooked()
}

func testLonePod(t *testing.T, b bed) {
	s := b.fake(t, 1).startWith(settings{top: "schedulerNames: [muster, volcano]"})
	s.Apply(pod("solo", scheduler("volcano")))
	id, _ := s.awaitRunning("solo", 1)
	s.nodes.Exit(3, "solo")
	end := s.awaitEnd(id, events.Failed, events.ReasonMemberFailed)
	assert.Equal(t, 1, end.Size)
	require.NotNil(t, end.FirstFailure)
	assert.Equal(t, new(3), end.FirstFailure.ExitCode)
}

func testLaterPods(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	sweep := job("sweep", 2)
	sweep.Spec.Completions = new(int32(4))
	s.Apply(sweep)
	id, pods := s.awaitRunning("sweep", 2)
	for range 2 {
		s.nodes.Exit(0, pods[0].Name)
		pods = s.awaitPods("sweep", 2, 0)
	}
	s.nodes.Exit(0, pods.Names()...)
	s.stories.Await(id, events.Succeeded)
	assert.Equal(t, usualStory, s.stories.Kinds(id))
}

func testSucceededMember(t *testing.T, b bed) {
	s := b.fake(t, 4).start()
	s.Apply(job("train", 4))
	id, pods := s.awaitRunning("train", 4)
	s.nodes.Exit(0, pods[0].Name)
	s.nodes.Exit(1, pods[1].Name)

	pods = s.awaitPods("train", 3, 0)
	assert.Subset(t, pods[0].Annotations, map[string]string{"muster.dev/gang": id, "muster.dev/rank": "1"})
	s.nodes.Exit(0, pods.Names()...)
	s.stories.Await(id, events.Succeeded)
}

func testSuspendedJob(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	suspend := func(on string) { s.Kubectl("patch", "job", "train", "-p", `{"spec": {"suspend": `+on+`}}`) }
	s.Apply(job("train", 2))
	first, _ := s.awaitRunning("train", 2)

	suspend("true")
	assert.Contains(t, s.awaitEnd(first, events.Cancelled, events.ReasonWithdrawn).Message, "suspended")
	s.awaitNothingBooked()

	suspend("false")
	assert.NotEqual(t, first, s.awaitPods("train", 2, 0)[0].Annotations["muster.dev/gang"])
}

func testDeletedJob(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	s.Apply(job("running", 2))
	running, _ := s.awaitRunning("running", 2)
	s.Apply(job("waiting", 2))
	s.awaitUnbound("waiting", events.ReasonInsufficientResources)
	s.Kubectl("delete", "job", "waiting")
	s.awaitEnd(s.gang("waiting"), events.Cancelled, events.ReasonWithdrawn)

	s.nodes.Linger.Store(true)
	s.Kubectl("delete", "job", "running")
	s.eventually(func(c assert.TestingT) { assert.Len(c, s.pods("running").Terminating().Names(), 2) })
	s.Apply(job("next", 2))
	s.awaitUnbound("next", events.ReasonInsufficientResources)
	assert.False(t, s.muster.Get(running).State.Final(), "its Pods have yet to stop")

	s.nodes.Linger.Store(false)
	s.awaitEnd(running, events.Cancelled, events.ReasonWithdrawn)
	s.awaitRunning("next", 2)
}

func testDescribe(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	s.Kubectl("create", "quota", "two", "--hard=pods=2")
	s.awaitOutput("0", "get", "quota", "two", "-o", "jsonpath={.status.used.pods}")
	s.Apply(job("train", 4))
	s.awaitEvent("Job/train", "GangWaiting", "2 of 4 Pods are present")
	for _, pod := range s.pods("train") {
		s.awaitEvent("Pod/"+pod.Name, "GangWaiting", "2 of 4 Pods are present")
		s.awaitScheduled(pod.Name, "False/GangWaiting") // an autoscaler could not help yet
	}

	s.Kubectl("delete", "quota", "two")
	// The rest counts other tests' nodes, of which there are ever more.
	why, _, _ := strings.Cut(s.awaitUnbound("train", events.ReasonNeverFits), ", leaving out")
	s.awaitEvent("Job/train", "FailedScheduling", why)
	for _, pod := range s.pods("train") {
		s.awaitEvent("Pod/"+pod.Name, "FailedScheduling", why)
		s.awaitScheduled(pod.Name, "False/Unschedulable")
	}

	s.nodes.Add(1)
	_, pods := s.awaitRunning("train", 4)
	s.awaitScheduled(pods[0].Name, "True/")
	s.awaitEvent("Job/train", "Scheduled", "")
	// Events of the same second come in any order.
	assert.Subset(t, strings.Fields(s.Kubectl("describe", "job", "train")), []string{"GangWaiting", "FailedScheduling", "Scheduled"})
}

func (s *scene) awaitScheduled(pod, condition string) {
	s.t.Helper()
	s.eventually(func(c assert.TestingT) {
		assert.Equal(c, condition, testbed.Condition(s.Pod(pod), corev1.PodScheduled))
	})
}
