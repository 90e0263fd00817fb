//go:build e2e

package kubernetes

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// Both kinds of PodGroup may be installed, so kubectl needs the full names.
const podGroups, volcanoPodGroups = "podgroups.scheduling.x-k8s.io", "podgroups.scheduling.volcano.sh"

func (f *fixture) awaitPhase(resource, name, phase string) {
	f.t.Helper()
	f.awaitOutput(phase, "get", resource, name, "-o", "jsonpath={.status.phase}")
}

func testPodGroupOverJobs(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	f.Apply(podGroup("spark", "minMember: 3"), job("driver", 1, inGroup("spark")))
	assert.Contains(t, f.awaitUnbound("spark", events.ReasonMembersMissing), "1 of 3 Pods are present")
	f.awaitEvent("PodGroup/spark", "GangWaiting", "1 of 3 Pods are present")
	f.awaitPhase(podGroups, "spark", "Pending")

	f.Apply(job("executors", 2, inGroup("spark")))
	id, pods := f.awaitRunning("spark", 3)
	f.awaitPhase(podGroups, "spark", "Running")
	assert.Empty(t, f.eventLog.Of(f.gang("driver")), "the Job has no gang of its own")

	f.nodes.Exit(0, pods.Names()...)
	f.eventLog.Await(id, events.Succeeded)
	f.awaitOutput("Finished 3", "get", podGroups, "spark", "-o", "jsonpath={.status.phase} {.status.succeeded}")
}

func testSurplusPods(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	f.Apply(podGroup("serve", "minMember: 2"), deployment("serve", 4))
	f.awaitPods("serve", 3, 1)
	f.nodes.Add(1)
	id, pods := f.awaitRunning("serve", 4)
	for _, pod := range pods {
		assert.Equal(t, id, pod.Annotations["muster.dev/gang"])
	}
}

func testGatedPods(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(podGroup("pair", "minMember: 2"), pod("gated", inGroup("pair"), func(p *corev1.PodTemplateSpec) {
		p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.test/approval"}}
	}), pod("free", inGroup("pair")))
	f.awaitEvent("PodGroup/pair", "GangWaiting", "example.test/approval")
	assert.Contains(t, f.awaitUnbound("pair", events.ReasonMembersMissing), "1 of 2 Pods are present")

	f.Kubectl("patch", "pod", "gated", "--type=json", "-p", `[{"op": "remove", "path": "/spec/schedulingGates"}]`)
	f.awaitRunning("pair", 2)
}

func testRecreatedPodGroup(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 4).start()
	f.Apply(podGroup("again", "minMember: 2"))
	f.Apply(members("again", "a", "b")...)
	old, _ := f.awaitRunning("again", 2)
	f.Kubectl("delete", podGroups+"/again", "pod/again-a", "pod/again-b")

	// The new Pods are created before their PodGroup, and there are enough of them for the old PodGroup's minimum.
	f.Apply(append(members("again", "a", "b"), podGroup("again", "minMember: 4"))...)
	f.awaitEnd(old, events.Cancelled, events.ReasonWithdrawn)
	assert.Contains(t, f.awaitUnbound("again", events.ReasonMembersMissing), "2 of 4 Pods are present")

	f.Apply(members("again", "c", "d")...)
	id, _ := f.awaitRunning("again", 4)
	assert.NotEqual(t, old, id)
}

func testPodGroupWithoutPods(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(append(members("ghost", "a", "b"), podGroup("ghost", "minMember: 2"))...)
	id, _ := f.awaitRunning("ghost", 2)
	f.Kubectl("delete", "pods", "--all")
	f.awaitEnd(id, events.Cancelled, events.ReasonWithdrawn)
	f.awaitNothingBooked()
	f.Apply(job("next", 2))
	f.awaitRunning("next", 2)
}

func testTimeout(field string) testFunc {
	return func(t *testing.T, suite testSuite) {
		f := suite.newFakeFixture(t, 1).start()
		f.Apply(append(members("late", "a", "b"), podGroup("late", "minMember: 2, "+field+": 3"))...)
		f.awaitEvent("PodGroup/late", "GangOverdue", "not placed within 3s")
		first := f.muster.Get(f.gang("late")).ID
		assert.True(t, slices.ContainsFunc(f.eventLog.Of(first), func(e events.Event) bool { return e.Gang.Reason == events.ReasonScheduleTimeout }))
		f.awaitPods("late", 0, 2)
		f.awaitNothingBooked()

		f.nodes.Add(1)
		id, _ := f.awaitRunning("late", 2)
		assert.Equal(t, first, id)
	}
}

func testVolcano(t *testing.T, suite testSuite) {
	crd := testkit.SharedData(t, "crds/scheduling.volcano.sh_podgroups.yaml")
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(pod("before"))
	f.awaitRunning("before", 1)

	f.Kubectl("apply", "--server-side", "-f", crd)
	suite.cluster.AwaitResource(t, volcanoPodGroups)
	member := func(name, key string) *corev1.Pod {
		return pod(name, annotated(key, "mpi"), func(p *corev1.PodTemplateSpec) { p.Labels[workloadLabel] = "mpi" })
	}
	f.Apply(
		"{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: mpi}, spec: {minMember: 2}}",
		member("launcher", "scheduling.k8s.io/group-name"), member("worker", "scheduling.volcano.sh/group-name"),
	)
	f.awaitUnbound("mpi", events.ReasonInsufficientResources)
	f.nodes.Exit(0, "before")
	f.awaitRunning("mpi", 2)
	f.awaitPhase(volcanoPodGroups, "mpi", "Running")
}
