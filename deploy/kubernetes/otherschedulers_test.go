//go:build e2e

package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

func testKueueGroup(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).start()
	member := func(name string) *corev1.Pod {
		return pod(name, annotated(workload.KueueGroupSizeAnnotation, "2"), func(p *corev1.PodTemplateSpec) {
			p.Labels[workload.KueueGroupLabel], p.Labels[workloadLabel] = "train", "train"
		})
	}
	f.Apply(member("a"))
	f.awaitEvent("Pod/a", "GangWaiting", "1 of 2 Pods are present")
	f.Apply(member("b"))
	f.awaitUnbound("train", events.ReasonNeverFits)
	f.nodes.Add(1)
	first, _ := f.awaitRunning("train", 2)
	f.nodes.Exit(0, "a", "b")
	f.eventLog.Await(first, events.Succeeded)

	// The name is used again, while the first run's Pods are still there.
	f.Apply(member("c"))
	f.awaitEvent("Pod/c", "GangWaiting", "1 of 2 Pods are present")
	f.Apply(member("d"))
	assert.NotEqual(t, first, gangOf(f.awaitPods("train", 2, 0)))
}

func testKAIMinimum(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).start()
	train := job("train", 4)
	train.Annotations = map[string]string{workload.KAIMinimumAnnotation: "2"}
	f.Apply(train)
	f.awaitUnbound("train", events.ReasonNeverFits)
	f.nodes.Add(1)
	f.awaitPods("train", 2, 2)
	f.Kubectl("delete", "job", "train")

	serve := deployment("serve", 3, annotated(workload.KAIMinimumAnnotation, "3"))
	delete(serve.Spec.Template.Labels, "scheduling.x-k8s.io/pod-group")
	f.Apply(serve)
	f.awaitUnbound("serve", events.ReasonNeverFits)
	f.nodes.Add(1)
	f.awaitRunning("serve", 3)
}
