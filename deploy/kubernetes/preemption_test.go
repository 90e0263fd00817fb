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

func testPriority(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(job("victim", 2, class("low")))
	victim, pods := f.awaitRunning("victim", 2)

	f.nodes.KeepTerminating.Store(true)
	f.Apply(pod("urgent", class("high")))
	f.eventually(func(c assert.TestingT) { assert.Equal(c, pods.Names(), f.pods("victim").Terminating().Names()) })
	for _, name := range pods.Names() {
		assert.Equal(t, "True/PreemptionByScheduler", testbed.Condition(f.Pod(name), corev1.DisruptionTarget))
	}
	f.awaitUnbound("urgent", events.ReasonAwaitingVictims)

	f.nodes.KeepTerminating.Store(false)
	urgent, _ := f.awaitRunning("urgent", 1)
	assert.Equal(t, urgent, f.awaitEnd(victim, events.Failed, events.ReasonPreempted).PreemptedBy)
	f.awaitEvent("Job/victim", "Preempted", "urgent")
}

func testPlainPodIsSpared(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).start()
	f.Apply(pod("plain"))
	plain, _ := f.awaitRunning("plain", 1)

	byDefault := f.muster.Submit(f.jobFile(1, ""))
	f.muster.AwaitReason(byDefault, events.ReasonInsufficientResources)

	f.nodes.Exit(0, "plain")
	f.eventLog.Await(byDefault, events.Running)
	f.eventLog.Await(plain, events.Succeeded)
	assert.Equal(t, successfulKinds, f.eventLog.Kinds(plain))
}

func testPreemptNever(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).start()
	f.Apply(pod("modest", class("low")))
	lowPriority, _ := f.awaitRunning("modest", 1)
	f.Apply(pod("earlier", class("low")), pod("polite", class("polite")))
	f.awaitUnbound("polite", events.ReasonInsufficientResources)

	// The Pod that may not preempt is still first in line.
	f.nodes.Exit(0, "modest")
	f.awaitRunning("polite", 1)
	f.eventLog.Await(lowPriority, events.Succeeded)
	assert.Equal(t, successfulKinds, f.eventLog.Kinds(lowPriority))
}

func testDisruptionBudget(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	// The unprotected Pod, b, is neither the first nor the last, so no tie-break would choose it.
	for _, name := range []string{"a", "b", "c"} {
		f.Apply(pod(name, class("low")))
		f.awaitRunning(name, 1)
	}
	f.Apply(fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guard},
		spec: {minAvailable: 2, selector: {matchExpressions: [{key: %s, operator: In, values: [a, c]}]}}}`, workloadLabel))
	f.awaitOutput("2 0", "get", "pdb", "guard", "-o", "jsonpath={.status.currentHealthy} {.status.disruptionsAllowed}")
	// Once Muster uses a node that was added after the budget, it has had time to see the budget too.
	f.nodes.Add(1)
	f.Apply(pod("marker", class("high")))
	f.awaitRunning("marker", 1)

	f.Apply(pod("urgent", class("high")))
	f.awaitRunning("urgent", 1)
	assert.Equal(t, []string{"a", "c", "marker", "urgent"}, f.Pods("").Live().Names())

	// A budget is a preference, as it is for kube-scheduler.
	f.Apply(pod("another", class("high")))
	f.awaitRunning("another", 1)
}
