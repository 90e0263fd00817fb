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

const nativeGroups = "podgroups.scheduling.k8s.io"

func (f *fixture) startWithGroups() *fixture {
	proxy := f.Cluster.Proxy(f.t, "")
	proxy.ShowPodGroups()
	return f.startWith(settings{proxy: proxy, kubernetes: "compositePodGroups: true"})
}

func nativeGroup(name string, minCount int, fields string) string {
	policy := fmt.Sprintf("gang: {minCount: %d}", minCount)
	if minCount == 0 {
		policy = "basic: {}"
	}
	return fmt.Sprintf("{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {name: %s}, spec: {schedulingPolicy: {%s}, %s}}", name, policy, fields)
}

func topologyConstraint(label string) string {
	return "schedulingConstraints: {topology: [{key: " + label + "}]}"
}

// groupedJob returns a Job whose Pods are in the PodGroup of the same name.
func groupedJob(name string, size int32, edits ...edit) any {
	return job(name, size, append(edits, testbed.InPodGroup(name))...)
}

func (f *fixture) awaitCondition(resource, name, condition, want string) {
	f.t.Helper()
	f.awaitOutput(want, "get", resource, name, "-o", fmt.Sprintf(`jsonpath={range .status.conditions[?(@.type==%q)]}{.status} {.reason}{end}`, condition))
}

func testNativeGroup(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	f.nodes.Add(1, inRack("a"))
	rack := f.nodes.Add(1, inRack("b"))
	f.startWithGroups()
	f.Apply(nativeGroup("train", 2, topologyConstraint("rack")+", disruptionMode: {all: {}}"), groupedJob("train", 3))
	f.awaitUnbound("train", events.ReasonNeverFits)
	f.awaitCondition(nativeGroups, "train", "PodGroupInitiallyScheduled", "False Unschedulable")

	rack = append(rack, f.nodes.Add(2, inRack("b"))...)
	id, pods := f.awaitRunning("train", 3)
	assert.Equal(t, rack, pods.Nodes())
	f.awaitCondition(nativeGroups, "train", "PodGroupInitiallyScheduled", "True Scheduled")

	// Preempting only the extra would make enough room, but the disruption mode is all.
	f.nodes.KeepTerminating.Store(true)
	f.Apply(nativeGroup("urgent", 2, "priority: 100"), groupedJob("urgent", 2))
	f.awaitCondition(nativeGroups, "train", "DisruptionTarget", "True PreemptionByScheduler")
	f.nodes.KeepTerminating.Store(false)
	f.awaitEnd(id, events.Failed, events.ReasonPreempted)
	f.awaitRunning("urgent", 2)
	f.awaitCondition(nativeGroups, "train", "DisruptionTarget", "False Scheduled") // The Job's new Pods fit in the room that is left.
}

func testBasicGroup(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).startWithGroups()
	f.Apply(groupedJob("serve", 3))
	f.eventually(func(c assert.TestingT) { assert.Contains(c, f.Events("muster"), "serve does not exist; create it") })
	f.Apply(nativeGroup("serve", 0, ""))
	pods := f.awaitPods("serve", 2, 1)
	assert.NotEqual(t, pods[0].Annotations["muster.dev/gang"], pods[1].Annotations["muster.dev/gang"])
	f.awaitCondition(nativeGroups, "serve", "PodGroupInitiallyScheduled", "True Scheduled")
}

func testGroupClaim(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).withDevices()
	f.Apply(f.resourceSlice("", "a", "a"), f.resourceClaim("link"))
	f.startWithGroups()
	f.Apply(nativeGroup("train", 2, "resourceClaims: [{name: device, resourceClaimName: link}]"), groupedJob("train", 2, sharedClaim("link"), cpu("4")))
	id, pods := f.awaitRunning("train", 2)
	assert.Len(t, f.allocatedDevices(), 1)
	assert.Equal(t, "podgroups", f.Kubectl("get", "resourceclaim", "link", "-o", "jsonpath={.status.reservedFor[0].resource}"))
	f.nodes.Exit(0, pods.Names()...)
	f.eventLog.Await(id, events.Succeeded)
	f.eventually(func(c assert.TestingT) { assert.Empty(c, f.allocatedDevices()) })
}

func testComposite(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	add := func(zone, rack string, count int) []string {
		return f.nodes.Add(count, inRack(rack), func(n *corev1.Node) { n.Labels["zone"] = zone })
	}
	add("east", "a", 2)
	add("east", "b", 1)
	west := add("west", "c", 2)
	f.startWithGroups()
	f.Apply("{apiVersion: scheduling.k8s.io/v1alpha3, kind: CompositePodGroup, metadata: {name: top}, spec: {schedulingPolicy: {gang: {minGroupCount: 2}}, " + topologyConstraint("zone") + "}}")
	for _, name := range []string{"a", "b", "c"} {
		f.Apply(nativeGroup(name, 2, "parentCompositePodGroupName: top, "+topologyConstraint("rack")), groupedJob(name, 2))
	}
	f.awaitPods("c", 0, 2)
	f.muster.AwaitReason(f.gang("top"), events.ReasonNeverFits)
	assert.Empty(t, f.Pods("").Bound().Names())

	next := add("west", "d", 2)
	assert.ElementsMatch(t, [][]string{west, next}, [][]string{f.awaitPods("a", 2, 0).Nodes(), f.awaitPods("b", 2, 0).Nodes()})
	f.awaitCondition("compositepodgroups", "top", "CompositePodGroupInitiallyScheduled", "True Scheduled")

	// The third group starts whole, and in the zone of the rest.
	add("west", "e", 1)
	f.awaitUnbound("c", events.ReasonInsufficientResources)
	last := append([]string{f.node(7)}, add("west", "e", 1)...)
	_, pods := f.awaitRunning("c", 2)
	assert.Equal(t, last, pods.Nodes())
}
