//go:build e2e

package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

func testReplacement(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 5).start()
	f.Apply(podGroup("serve", "minMember: 4"), deployment("serve", 4))
	id, pods := f.awaitRunning("serve", 4)

	f.nodes.KeepTerminating.Store(true)
	f.Kubectl("delete", "pod", pods[1].Name, "--wait=false")
	var ranks []string
	for _, pod := range f.awaitPods("serve", 4, 0) {
		assert.Equal(t, id, pod.Annotations["muster.dev/gang"])
		ranks = append(ranks, pod.Annotations["muster.dev/rank"])
	}
	assert.ElementsMatch(t, []string{"0", "1", "2", "3"}, ranks)
	assert.Equal(t, []string{pods[1].Name}, f.pods("serve").Terminating().Names())
}

// drain evicts a node's Pods once the explanation of a waiting workload shows the cordon.
// Nodes and Pods come through separate watches, so the waiting workload might otherwise be placed on the node, and lose a race.
func (f *fixture) drain(node, waiting string) {
	f.t.Helper()
	f.Kubectl("cordon", node)
	gang := f.gang(waiting)
	f.eventually(func(c assert.TestingT) {
		assert.Contains(c, f.muster.AwaitReason(gang, events.ReasonInsufficientResources), "cordoned")
	})
	f.Kubectl("drain", node)
}

func testReplacementGoesFirst(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(podGroup("pair", "minMember: 2"), deployment("pair", 2))
	f.awaitRunning("pair", 2)
	f.Apply(pod("newcomer"))
	f.awaitUnbound("newcomer", events.ReasonInsufficientResources)

	f.drain(f.node(0), "newcomer")
	f.awaitPods("pair", 1, 1)
	f.Kubectl("uncordon", f.node(0))
	f.awaitPods("pair", 2, 0)
	f.awaitUnbound("newcomer", events.ReasonInsufficientResources)
}

func testNotReplaced(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).startWith(settings{top: "startTimeout: 8s"})
	f.Apply(podGroup("pair", "minMember: 2"), deployment("pair", 2))
	id, _ := f.awaitRunning("pair", 2)
	f.Apply(pod("newcomer"))
	f.drain(f.node(0), "newcomer")

	f.awaitEnd(id, events.Failed, events.ReasonNotReplaced)
	assert.Empty(t, f.pods("pair").Bound().Live().Names())
	newcomer, _ := f.awaitRunning("newcomer", 1)
	assert.False(t, f.eventLog.Await(newcomer, events.Placed).Time.Before(f.eventLog.Await(id, events.Stopping).Time), "the room was kept until then")
}

func testTwoNodesLost(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	rack := f.nodes.Add(6, inRack("a"))
	f.nodes.Add(2, inRack("b"))
	f.start()
	f.Apply(podGroup("serve", "minMember: 4"), deployment("serve", 4, annotated("muster.dev/required-topology", "rack")))
	id, before := f.awaitRunning("serve", 4)

	// Kubernetes would remove their Pods too, but only after a minute.
	f.Kubectl("delete", "nodes", before[0].Spec.NodeName, before[1].Spec.NodeName)
	f.Kubectl("delete", "pods", "--force", "--ignore-not-found", before[0].Name, before[1].Name)
	after := f.awaitPods("serve", 4, 0)
	assert.Subset(t, after.Names(), before[2:].Names(), "the rest stay")
	assert.Subset(t, rack, after.Nodes())
	assert.NotContains(t, after.Nodes(), before[0].Spec.NodeName)
	assert.NotContains(t, after.Nodes(), before[1].Spec.NodeName)
	assert.Equal(t, events.StateRunning, f.muster.Get(id).State)
}
