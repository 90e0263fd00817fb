//go:build e2e

package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

func testReplacement(t *testing.T, b bed) {
	s := b.fake(t, 5).start()
	s.Apply(podGroup("serve", "minMember: 4"), deployment("serve", 4))
	id, pods := s.awaitRunning("serve", 4)

	s.nodes.Linger.Store(true)
	s.Kubectl("delete", "pod", pods[1].Name, "--wait=false")
	var ranks []string
	for _, pod := range s.awaitPods("serve", 4, 0) {
		assert.Equal(t, id, pod.Annotations["muster.dev/gang"])
		ranks = append(ranks, pod.Annotations["muster.dev/rank"])
	}
	assert.ElementsMatch(t, []string{"0", "1", "2", "3"}, ranks)
	assert.Equal(t, []string{pods[1].Name}, s.pods("serve").Terminating().Names())
}

func testReplacementGoesFirst(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	s.Apply(podGroup("pair", "minMember: 2"), deployment("pair", 2))
	s.awaitRunning("pair", 2)
	s.Apply(pod("newcomer"))
	s.awaitUnbound("newcomer", events.ReasonInsufficientResources)

	s.Kubectl("drain", s.node(0))
	s.awaitPods("pair", 1, 1)
	s.Kubectl("uncordon", s.node(0))
	s.awaitPods("pair", 2, 0)
	s.awaitUnbound("newcomer", events.ReasonInsufficientResources)
}

func testNotReplaced(t *testing.T, b bed) {
	s := b.fake(t, 2).startWith(settings{top: "startTimeout: 8s"})
	s.Apply(podGroup("pair", "minMember: 2"), deployment("pair", 2))
	id, _ := s.awaitRunning("pair", 2)
	s.Apply(pod("newcomer"))
	s.Kubectl("drain", s.node(0))

	s.awaitEnd(id, events.Failed, events.ReasonNotReplaced)
	assert.Empty(t, s.pods("pair").Bound().Live().Names())
	newcomer, _ := s.awaitRunning("newcomer", 1)
	assert.False(t, s.stories.Await(newcomer, events.Placed).Time.Before(s.stories.Await(id, events.Stopping).Time), "the room was kept until then")
}

func testTwoNodesLost(t *testing.T, b bed) {
	s := b.fake(t, 0)
	rack := s.nodes.Add(6, inRack("a"))
	s.nodes.Add(2, inRack("b"))
	s.start()
	s.Apply(podGroup("serve", "minMember: 4"), deployment("serve", 4, annotated("muster.dev/required-topology", "rack")))
	id, before := s.awaitRunning("serve", 4)

	// Kubernetes would remove their Pods too, but only after a minute.
	s.Kubectl("delete", "nodes", before[0].Spec.NodeName, before[1].Spec.NodeName)
	s.Kubectl("delete", "pods", "--force", "--ignore-not-found", before[0].Name, before[1].Name)
	after := s.awaitPods("serve", 4, 0)
	assert.Subset(t, after.Names(), before[2:].Names(), "the rest stay")
	assert.Subset(t, rack, after.Nodes())
	assert.NotContains(t, after.Nodes(), before[0].Spec.NodeName)
	assert.NotContains(t, after.Nodes(), before[1].Spec.NodeName)
	assert.Equal(t, events.StateRunning, s.muster.Get(id).State)
}
