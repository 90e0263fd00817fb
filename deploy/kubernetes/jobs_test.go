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

var successfulKinds = []events.Kind{events.Queued, events.Placed, events.Bound, events.Running, events.Succeeded}

func bindingAnnotations(id string, rank, size int, leader string) map[string]string {
	return map[string]string{
		"muster.dev/gang": id, "muster.dev/rank": strconv.Itoa(rank), "muster.dev/size": strconv.Itoa(size), "muster.dev/leader": leader,
	}
}

func testJobEvents(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	f.Apply(job("train", 3))
	id, pods := f.awaitRunning("train", 3)
	for rank, pod := range pods {
		assert.Subset(t, pod.Annotations, bindingAnnotations(id, rank, 3, pods[0].Name))
	}

	f.nodes.Exit(0, pods.Names()...)
	assert.Equal(t, &events.Workload{
		Cluster: "test", APIVersion: "batch/v1", Kind: "Job", Namespace: f.Name, Name: "train", UID: string(pods[0].OwnerReferences[0].UID),
	}, f.eventLog.Await(id, events.Succeeded).Gang.Workload)
	assert.Equal(t, successfulKinds, f.eventLog.Kinds(id))
	f.awaitNothingBooked()
}

func testLonePod(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).startWith(settings{top: "schedulerNames: [muster, volcano]"})
	f.Apply(pod("solo", scheduler("volcano")))
	id, _ := f.awaitRunning("solo", 1)
	f.nodes.Exit(3, "solo")
	end := f.awaitEnd(id, events.Failed, events.ReasonMemberFailed)
	assert.Equal(t, 1, end.Size)
	require.NotNil(t, end.FirstFailure)
	assert.Equal(t, new(3), end.FirstFailure.ExitCode)
}

func testLaterPods(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	sweep := job("sweep", 2)
	sweep.Spec.Completions = new(int32(4))
	f.Apply(sweep)
	id, pods := f.awaitRunning("sweep", 2)
	for range 2 {
		f.nodes.Exit(0, pods[0].Name)
		pods = f.awaitPods("sweep", 2, 0)
	}
	f.nodes.Exit(0, pods.Names()...)
	f.eventLog.Await(id, events.Succeeded)
	assert.Equal(t, successfulKinds, f.eventLog.Kinds(id))
}

func testSucceededMember(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 4).start()
	f.Apply(job("train", 4))
	id, pods := f.awaitRunning("train", 4)
	f.nodes.Exit(0, pods[0].Name)
	f.nodes.Exit(1, pods[1].Name)

	pods = f.awaitPods("train", 3, 0)
	assert.Subset(t, pods[0].Annotations, map[string]string{"muster.dev/gang": id, "muster.dev/rank": "1"})
	f.nodes.Exit(0, pods.Names()...)
	f.eventLog.Await(id, events.Succeeded)
}

func testSuspendedJob(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	suspend := func(on string) { f.Kubectl("patch", "job", "train", "-p", `{"spec": {"suspend": `+on+`}}`) }
	f.Apply(job("train", 2))
	first, _ := f.awaitRunning("train", 2)

	suspend("true")
	assert.Contains(t, f.awaitEnd(first, events.Cancelled, events.ReasonWithdrawn).Message, "suspended")
	f.awaitNothingBooked()

	suspend("false")
	assert.NotEqual(t, first, f.awaitPods("train", 2, 0)[0].Annotations["muster.dev/gang"])
}

func testDeletedJob(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(job("running", 2))
	running, _ := f.awaitRunning("running", 2)
	f.Apply(job("waiting", 2))
	f.awaitUnbound("waiting", events.ReasonInsufficientResources)
	f.Kubectl("delete", "job", "waiting")
	f.awaitEnd(f.gang("waiting"), events.Cancelled, events.ReasonWithdrawn)

	f.nodes.KeepTerminating.Store(true)
	f.Kubectl("delete", "job", "running")
	f.eventually(func(c assert.TestingT) { assert.Len(c, f.pods("running").Terminating().Names(), 2) })
	f.Apply(job("next", 2))
	f.awaitUnbound("next", events.ReasonInsufficientResources)
	assert.False(t, f.muster.Get(running).State.Final(), "its Pods have yet to stop")

	f.nodes.KeepTerminating.Store(false)
	f.awaitEnd(running, events.Cancelled, events.ReasonWithdrawn)
	f.awaitRunning("next", 2)
}

func testDescribe(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	f.Kubectl("create", "quota", "two", "--hard=pods=2")
	f.awaitOutput("0", "get", "quota", "two", "-o", "jsonpath={.status.used.pods}")
	f.Apply(job("train", 4))
	f.awaitEvent("Job/train", "GangWaiting", "2 of 4 Pods are present")
	for _, pod := range f.pods("train") {
		f.awaitEvent("Pod/"+pod.Name, "GangWaiting", "2 of 4 Pods are present")
		f.awaitScheduled(pod.Name, "False/GangWaiting") // An autoscaler could not help yet, so the reason is not Unschedulable.
	}

	f.Kubectl("delete", "quota", "two")
	// The rest of the message counts other tests' nodes, whose number keeps changing.
	why, _, _ := strings.Cut(f.awaitUnbound("train", events.ReasonNeverFits), ", leaving out")
	f.awaitEvent("Job/train", "FailedScheduling", why)
	for _, pod := range f.pods("train") {
		f.awaitEvent("Pod/"+pod.Name, "FailedScheduling", why)
		f.awaitScheduled(pod.Name, "False/Unschedulable")
	}

	f.nodes.Add(1)
	_, pods := f.awaitRunning("train", 4)
	f.awaitScheduled(pods[0].Name, "True/")
	f.awaitEvent("Job/train", "Scheduled", "")
	// Events of the same second come in any order.
	assert.Subset(t, strings.Fields(f.Kubectl("describe", "job", "train")), []string{"GangWaiting", "FailedScheduling", "Scheduled"})
}

func (f *fixture) awaitScheduled(pod, condition string) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) {
		assert.Equal(c, condition, testbed.Condition(f.Pod(pod), corev1.PodScheduled))
	})
}
