//go:build e2e

package kubernetes

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

// awaitScheduledReasons waits until a workload's unbound Pods have these reasons in their PodScheduled conditions, in any order.
func (f *fixture) awaitScheduledReasons(workload string, want ...string) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) {
		var reasons []string
		for _, pod := range f.pods(workload).Unbound() {
			reasons = append(reasons, testbed.Condition(pod, corev1.PodScheduled))
		}
		assert.ElementsMatch(c, want, reasons)
	})
}

func testUnschedulable(t *testing.T, suite testSuite) {
	const lacksNodes, atLimit = "False/Unschedulable", "False/QueueLimitReached"
	f := suite.newFakeFixture(t, 1)
	f.startWith(settings{top: fmt.Sprintf("queues: [{name: %s, limits: {cpu: 12}, namespaces: [%[1]s]}]", f.Name)})
	f.Apply(pod("first"))
	f.awaitRunning("first", 1)

	// The limit has headroom for the second gang's minimum, and for nothing after that.
	f.Apply(podGroup("second", "minMember: 2"))
	f.Apply(members("second", "a", "b", "c")...)
	f.awaitScheduledReasons("second", lacksNodes, lacksNodes, "False/GangWaiting")
	f.Apply(job("third", 2))
	f.awaitScheduledReasons("third", atLimit, atLimit)

	f.nodes.Add(2)
	f.awaitPods("second", 2, 1)
	f.awaitScheduledReasons("second", atLimit)
	f.Apply(job("huge", 4))
	f.awaitScheduledReasons("huge", slices.Repeat([]string{"False/ExceedsQueueLimit"}, 4)...)
}

func testNominatedNodes(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(job("low", 2))
	_, victims := f.awaitRunning("low", 2)
	f.nodes.KeepTerminating.Store(true)
	f.Apply(job("urgent", 2, class("high")))
	awaitNominated := func(want ...string) {
		f.eventually(func(c assert.TestingT) {
			var nodes []string
			for _, pod := range f.pods("urgent") {
				nodes = append(nodes, pod.Status.NominatedNodeName)
			}
			assert.ElementsMatch(c, want, nodes)
		})
	}
	awaitNominated(victims.Nodes()...)
	f.awaitScheduledReasons("urgent", "False/AwaitingVictims", "False/AwaitingVictims")

	// A preemptor that loses a node has nothing held for it any more.
	f.Kubectl("cordon", f.node(0))
	f.nodes.KeepTerminating.Store(false)
	f.awaitUnbound("urgent", events.ReasonNeverFits)
	awaitNominated("", "")
}
