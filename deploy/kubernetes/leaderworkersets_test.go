//go:build e2e

package kubernetes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

func testRecreatedGroup(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	f.Apply(f.leaderWorkerSet("serve", "LeaderCreated"))
	old, _ := f.awaitRunning("serve-0", 3)

	// The LeaderWorkerSet's controller creates the whole group again, with the same names.
	f.Kubectl("delete", "pod", "serve-0-2", "--wait=false")
	f.awaitEnd(old, events.Cancelled, events.ReasonWithdrawn)
	id, pods := f.awaitRunning("serve-0", 3)
	assert.NotEqual(t, old, id)
	for rank, pod := range pods {
		assert.Subset(t, pod.Annotations, bindingAnnotations(id, rank, 3, "serve-0"))
	}
}

func testLeaderReady(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	f.Apply(f.leaderWorkerSet("serve", "LeaderReady"))
	f.awaitEvent("LeaderWorkerSet/serve", "GangWaiting", "LeaderReady")
	f.awaitEvent("Pod/serve-0", "GangWaiting", "LeaderReady")
	assert.Contains(t, f.awaitUnbound("serve-0", events.ReasonMembersMissing), "LeaderReady")
}

func testForeignMember(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	f.Apply(f.leaderWorkerSet("serve", "LeaderCreated", scheduler("somebody-else")))
	f.awaitPods("serve-0", 0, 3)
	f.awaitEvent("LeaderWorkerSet/serve", "GangWaiting", "somebody-else")
	assert.Contains(t, f.awaitUnbound("serve-0", events.ReasonMembersMissing), "somebody-else")
}

// podTemplate has its own node selector for the fixture's nodes, since Muster holds room for the Pods before admission sees them.
func (f *fixture) podTemplate(restart corev1.RestartPolicy) string {
	p := template("train", restart, nil)
	p.Spec.NodeSelector = map[string]string{testbed.OwnerLabel: f.Name}
	return testbed.JSON(f.t, p)
}

func testExclusiveGroups(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	f.nodes.Add(2, inRack("small"))
	racks := [][]string{f.nodes.Add(6, inRack("large"))}
	f.start()
	f.Apply(fmt.Sprintf(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet,
metadata: {name: train, annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: rack}},
spec: {replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: %s}}}`, f.podTemplate(corev1.RestartPolicyAlways)))
	// The large rack has room for both groups, and the small rack has room for a leader but not for its group.
	assert.Subset(t, racks[0], f.awaitPods("train", 3, 1).Nodes())
	added := f.nodes.Add(1, inRack("small"))
	racks = append(racks, append([]string{f.node(0), f.node(1)}, added...))
	assert.Subset(t, f.awaitPods("train", 6, 0).Nodes(), racks[1])
	f.eventLog.Await(f.gang("train-0"), events.Running)
	f.eventLog.Await(f.gang("train-1"), events.Running)
}
