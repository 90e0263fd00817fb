//go:build e2e

package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"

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
