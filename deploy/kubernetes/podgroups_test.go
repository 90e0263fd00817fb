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

// Both sorts of PodGroup may be installed, so kubectl needs the full names.
const podGroups, volcanoPodGroups = "podgroups.scheduling.x-k8s.io", "podgroups.scheduling.volcano.sh"

func (s *scene) awaitPhase(resource, name, phase string) {
	s.t.Helper()
	s.awaitOutput(phase, "get", resource, name, "-o", "jsonpath={.status.phase}")
}

func testPodGroupOverJobs(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	s.Apply(podGroup("spark", "minMember: 3"), job("driver", 1, inGroup("spark")))
	assert.Contains(t, s.awaitUnbound("spark", events.ReasonMembersMissing), "1 of 3 Pods are present")
	s.awaitEvent("PodGroup/spark", "GangWaiting", "1 of 3 Pods are present")
	s.awaitPhase(podGroups, "spark", "Pending")

	s.Apply(job("executors", 2, inGroup("spark")))
	id, pods := s.awaitRunning("spark", 3)
	s.awaitPhase(podGroups, "spark", "Running")
	assert.Empty(t, s.stories.Of(s.gang("driver")), "the Job has no gang of its own")

	s.nodes.Exit(0, pods.Names()...)
	s.stories.Await(id, events.Succeeded)
	s.awaitOutput("Finished 3", "get", podGroups, "spark", "-o", "jsonpath={.status.phase} {.status.succeeded}")
}

func testSurplusPods(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	s.Apply(podGroup("serve", "minMember: 2"), deployment("serve", 4))
	s.awaitPods("serve", 3, 1)
	s.nodes.Add(1)
	id, pods := s.awaitRunning("serve", 4)
	for _, pod := range pods {
		assert.Equal(t, id, pod.Annotations["muster.dev/gang"])
	}
}

func testGatedPods(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	s.Apply(podGroup("pair", "minMember: 2"), pod("gated", inGroup("pair"), func(p *corev1.PodTemplateSpec) {
		p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.test/approval"}}
	}), pod("free", inGroup("pair")))
	s.awaitEvent("PodGroup/pair", "GangWaiting", "example.test/approval")
	assert.Contains(t, s.awaitUnbound("pair", events.ReasonMembersMissing), "1 of 2 Pods are present")

	s.Kubectl("patch", "pod", "gated", "--type=json", "-p", `[{"op": "remove", "path": "/spec/schedulingGates"}]`)
	s.awaitRunning("pair", 2)
}

func testRecreatedPodGroup(t *testing.T, b bed) {
	s := b.fake(t, 4).start()
	s.Apply(podGroup("again", "minMember: 2"))
	s.Apply(members("again", "a", "b")...)
	old, _ := s.awaitRunning("again", 2)
	s.Kubectl("delete", podGroups+"/again", "pod/again-a", "pod/again-b")

	// The new Pods come before their group, and would be enough for the old one.
	s.Apply(append(members("again", "a", "b"), podGroup("again", "minMember: 4"))...)
	s.awaitEnd(old, events.Cancelled, events.ReasonWithdrawn)
	assert.Contains(t, s.awaitUnbound("again", events.ReasonMembersMissing), "2 of 4 Pods are present")

	s.Apply(members("again", "c", "d")...)
	id, _ := s.awaitRunning("again", 4)
	assert.NotEqual(t, old, id)
}

func testGhost(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	s.Apply(append(members("ghost", "a", "b"), podGroup("ghost", "minMember: 2"))...)
	id, _ := s.awaitRunning("ghost", 2)
	s.Kubectl("delete", "pods", "--all")
	s.awaitEnd(id, events.Cancelled, events.ReasonWithdrawn)
	s.awaitNothingBooked()
	s.Apply(job("next", 2))
	s.awaitRunning("next", 2)
}

func testTimeout(field string) test {
	return func(t *testing.T, b bed) {
		s := b.fake(t, 1).start()
		s.Apply(append(members("late", "a", "b"), podGroup("late", "minMember: 2, "+field+": 3"))...)
		s.awaitEvent("PodGroup/late", "GangOverdue", "not placed within 3s")
		first := s.muster.Get(s.gang("late")).ID
		assert.True(t, slices.ContainsFunc(s.stories.Of(first), func(e events.Event) bool { return e.Gang.Reason == events.ReasonScheduleTimeout }))
		s.awaitPods("late", 0, 2)
		s.awaitNothingBooked()

		s.nodes.Add(1)
		id, _ := s.awaitRunning("late", 2)
		assert.Equal(t, first, id)
	}
}

func testVolcano(t *testing.T, b bed) {
	crd := testkit.SharedData(t, "crds/scheduling.volcano.sh_podgroups.yaml")
	s := b.fake(t, 2).start()
	s.Apply(pod("before"))
	s.awaitRunning("before", 1)

	s.Kubectl("apply", "--server-side", "-f", crd)
	b.cluster.AwaitResource(t, volcanoPodGroups)
	member := func(name, key string) *corev1.Pod {
		return pod(name, annotated(key, "mpi"), func(p *corev1.PodTemplateSpec) { p.Labels[workloadLabel] = "mpi" })
	}
	s.Apply(
		"{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: mpi}, spec: {minMember: 2}}",
		member("launcher", "scheduling.k8s.io/group-name"), member("worker", "scheduling.volcano.sh/group-name"),
	)
	s.awaitUnbound("mpi", events.ReasonInsufficientResources)
	s.nodes.Exit(0, "before")
	s.awaitRunning("mpi", 2)
	s.awaitPhase(volcanoPodGroups, "mpi", "Running")
}
