//go:build e2e

package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

func testTooLarge(t *testing.T, b bed) {
	s := b.fake(t, 8).start()
	s.Apply(job("large", 10))
	assert.Regexp(t, `\b10\b.*\b8\b`, s.awaitUnbound("large", events.ReasonNeverFits))

	s.Apply(pod("small", cpu("100m")))
	s.awaitRunning("small", 1)
	s.awaitPods("large", 0, 10)

	// The small Pod keeps a member off its node.
	s.nodes.Add(2)
	s.awaitUnbound("large", events.ReasonInsufficientResources)
	s.nodes.Add(1)
	s.awaitRunning("large", 10)
}

func testCompetingGangs(t *testing.T, b bed) {
	s := b.fake(t, 4).start()
	// Their Pods arrive in turn, so a scheduler that took each as it came would give both a half.
	manifests := []any{podGroup("red", "minMember: 4"), podGroup("blue", "minMember: 4")}
	for _, suffix := range []string{"a", "b", "c", "d"} {
		manifests = append(append(manifests, members("red", suffix)...), members("blue", suffix)...)
	}
	s.Apply(manifests...)
	winner, loser := "red", "blue"
	if s.awaitSelected("", 4, 4)[0].Labels[workloadLabel] == loser {
		winner, loser = loser, winner
	}
	id, pods := s.awaitRunning(winner, 4)
	assert.Contains(t, s.awaitUnbound(loser, events.ReasonInsufficientResources), s.gang(winner))

	s.nodes.Exit(0, pods.Names()...)
	s.stories.Await(id, events.Succeeded)
	s.awaitRunning(loser, 4)
}

func testOtherSchedulers(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	// It is in a namespace where this Muster does not work, and takes room all the same.
	outside := b.in(t, "")
	outside.Apply(pod("lodger", cpu("1"), lodging(s.node(0))))
	s.Apply(pod("stranger", scheduler("other")), job("train", 2))
	s.awaitUnbound("train", events.ReasonInsufficientResources)

	outside.Kubectl("delete", "pod", "lodger", "--force")
	s.awaitRunning("train", 2)
	s.nodes.Add(1)
	s.Apply(pod("ours"))
	s.awaitRunning("ours", 1)
	assert.Empty(t, s.Pod("stranger").Spec.NodeName)
}
