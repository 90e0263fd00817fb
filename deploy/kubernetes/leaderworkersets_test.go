//go:build e2e

package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

func testRecreatedGroup(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	s.Apply(s.leaderWorkerSet("serve", "LeaderCreated"))
	old, _ := s.awaitRunning("serve-0", 3)

	// Its controller makes the whole group again, with the same names.
	s.Kubectl("delete", "pod", "serve-0-2", "--wait=false")
	s.awaitEnd(old, events.Cancelled, events.ReasonWithdrawn)
	id, pods := s.awaitRunning("serve-0", 3)
	assert.NotEqual(t, old, id)
	for rank, pod := range pods {
		assert.Subset(t, pod.Annotations, bindingAnnotations(id, rank, 3, "serve-0"))
	}
}

func testLeaderReady(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	s.Apply(s.leaderWorkerSet("serve", "LeaderReady"))
	s.awaitEvent("LeaderWorkerSet/serve", "GangWaiting", "LeaderReady")
	s.awaitEvent("Pod/serve-0", "GangWaiting", "LeaderReady")
	assert.Contains(t, s.awaitUnbound("serve-0", events.ReasonMembersMissing), "LeaderReady")
}

func testForeignMember(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	s.Apply(s.leaderWorkerSet("serve", "LeaderCreated", scheduler("somebody-else")))
	s.awaitPods("serve-0", 0, 3)
	s.awaitEvent("LeaderWorkerSet/serve", "GangWaiting", "somebody-else")
	assert.Contains(t, s.awaitUnbound("serve-0", events.ReasonMembersMissing), "somebody-else")
}
