//go:build e2e

package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

func testTooLarge(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 8).start()
	f.Apply(job("large", 10))
	assert.Regexp(t, `\b10\b.*\b8\b`, f.awaitUnbound("large", events.ReasonNeverFits))

	f.Apply(pod("small", cpu("100m")))
	f.awaitRunning("small", 1)
	f.awaitPods("large", 0, 10)

	// The small Pod keeps a member off its node.
	f.nodes.Add(2)
	f.awaitUnbound("large", events.ReasonInsufficientResources)
	f.nodes.Add(1)
	f.awaitRunning("large", 10)
}

func testCompetingGangs(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 4).start()
	// The two gangs' Pods arrive in turn, so a scheduler that bound each Pod as it came would give each gang half of the nodes.
	manifests := []any{podGroup("red", "minMember: 4"), podGroup("blue", "minMember: 4")}
	for _, suffix := range []string{"a", "b", "c", "d"} {
		manifests = append(manifests, members("red", suffix)...)
		manifests = append(manifests, members("blue", suffix)...)
	}
	f.Apply(manifests...)
	winner, loser := "red", "blue"
	running := f.awaitSelected("", 4, 4)
	if running[0].Labels[workloadLabel] == loser {
		winner, loser = loser, winner
	}
	id, pods := f.awaitRunning(winner, 4)
	assert.Contains(t, f.awaitUnbound(loser, events.ReasonInsufficientResources), f.gang(winner))

	f.nodes.Exit(0, pods.Names()...)
	f.eventLog.Await(id, events.Succeeded)
	f.awaitRunning(loser, 4)
}

func testOtherSchedulers(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	// The other scheduler's Pod is in a namespace where this Muster does not work, and still takes room.
	outside := suite.newFixture(t, "")
	outside.Apply(pod("lodger", cpu("1"), boundByOtherScheduler(f.node(0))))
	f.Apply(pod("stranger", scheduler("other")), job("train", 2))
	f.awaitUnbound("train", events.ReasonInsufficientResources)

	outside.Kubectl("delete", "pod", "lodger", "--force")
	f.awaitRunning("train", 2)
	f.nodes.Add(1)
	f.Apply(pod("ours"))
	f.awaitRunning("ours", 1)
	assert.Empty(t, f.Pod("stranger").Spec.NodeName)
}
