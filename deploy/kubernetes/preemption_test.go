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

func testPriority(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	s.Apply(job("victim", 2, class("low")))
	victim, pods := s.awaitRunning("victim", 2)

	s.nodes.Linger.Store(true)
	s.Apply(pod("urgent", class("high")))
	s.eventually(func(c assert.TestingT) { assert.Equal(c, pods.Names(), s.pods("victim").Terminating().Names()) })
	for _, name := range pods.Names() {
		assert.Equal(t, "True/PreemptionByScheduler", testbed.Condition(s.Pod(name), corev1.DisruptionTarget))
	}
	s.awaitUnbound("urgent", events.ReasonAwaitingVictims)

	s.nodes.Linger.Store(false)
	urgent, _ := s.awaitRunning("urgent", 1)
	assert.Equal(t, urgent, s.awaitEnd(victim, events.Failed, events.ReasonPreempted).PreemptedBy)
	s.awaitEvent("Job/victim", "Preempted", "urgent")
}

func testPlainPodIsSpared(t *testing.T, b bed) {
	s := b.fake(t, 1).start()
	s.Apply(pod("plain"))
	plain, _ := s.awaitRunning("plain", 1)

	byDefault := s.muster.Submit(s.jobFile(1, ""))
	s.muster.AwaitReason(byDefault, events.ReasonInsufficientResources)

	s.nodes.Exit(0, "plain")
	s.stories.Await(byDefault, events.Running)
	s.stories.Await(plain, events.Succeeded)
	assert.Equal(t, usualStory, s.stories.Kinds(plain))
}

func testPreemptNever(t *testing.T, b bed) {
	s := b.fake(t, 1).start()
	s.Apply(pod("modest", class("low")))
	modest, _ := s.awaitRunning("modest", 1)
	s.Apply(pod("earlier", class("low")), pod("polite", class("polite")))
	s.awaitUnbound("polite", events.ReasonInsufficientResources)

	// It is still first in line.
	s.nodes.Exit(0, "modest")
	s.awaitRunning("polite", 1)
	s.stories.Await(modest, events.Succeeded)
	assert.Equal(t, usualStory, s.stories.Kinds(modest))
}

func testDisruptionBudget(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	// The unprotected one is neither the first nor the last, so no tie-break would choose it.
	for _, name := range []string{"a", "b", "c"} {
		s.Apply(pod(name, class("low")))
		s.awaitRunning(name, 1)
	}
	s.Apply(fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guard},
		spec: {minAvailable: 2, selector: {matchExpressions: [{key: %s, operator: In, values: [a, c]}]}}}`, workloadLabel))
	s.awaitOutput("2 0", "get", "pdb", "guard", "-o", "jsonpath={.status.currentHealthy} {.status.disruptionsAllowed}")
	// A node that Muster sees after the budget shows that it has had time to see that too.
	s.nodes.Add(1)
	s.Apply(pod("marker", class("high")))
	s.awaitRunning("marker", 1)

	s.Apply(pod("urgent", class("high")))
	s.awaitRunning("urgent", 1)
	assert.Equal(t, []string{"a", "c", "marker", "urgent"}, s.Pods("").Live().Names())

	// A budget is a preference, as it is for kube-scheduler.
	s.Apply(pod("another", class("high")))
	s.awaitRunning("another", 1)
}
