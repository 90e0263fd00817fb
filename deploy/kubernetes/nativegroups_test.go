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

func (s *scene) startWithGroups() *scene {
	proxy := s.Cluster.Proxy(s.t, "")
	proxy.ShowPodGroups()
	return s.startWith(settings{via: proxy, kubernetes: "compositePodGroups: true"})
}

func nativeGroup(name string, minCount int, fields string) string {
	policy := fmt.Sprintf("gang: {minCount: %d}", minCount)
	if minCount == 0 {
		policy = "basic: {}"
	}
	return fmt.Sprintf("{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {name: %s}, spec: {schedulingPolicy: {%s}, %s}}", name, policy, fields)
}

func within(label string) string { return "schedulingConstraints: {topology: [{key: " + label + "}]}" }

// grouped is a Job whose Pods are in the PodGroup of its name.
func grouped(name string, size int32, edits ...edit) any {
	return job(name, size, append(edits, testbed.InPodGroup(name))...)
}

func (s *scene) awaitCondition(resource, name, condition, want string) {
	s.t.Helper()
	s.awaitOutput(want, "get", resource, name, "-o", fmt.Sprintf(`jsonpath={range .status.conditions[?(@.type==%q)]}{.status} {.reason}{end}`, condition))
}

func testNativeGroup(t *testing.T, b bed) {
	s := b.fake(t, 0)
	s.nodes.Add(1, inRack("a"))
	rack := s.nodes.Add(1, inRack("b"))
	s.startWithGroups()
	s.Apply(nativeGroup("train", 2, within("rack")+", disruptionMode: {all: {}}"), grouped("train", 3))
	s.awaitUnbound("train", events.ReasonNeverFits)
	s.awaitCondition(nativeGroups, "train", "PodGroupInitiallyScheduled", "False Unschedulable")

	rack = append(rack, s.nodes.Add(2, inRack("b"))...)
	id, pods := s.awaitRunning("train", 3)
	assert.Equal(t, rack, pods.Nodes())
	s.awaitCondition(nativeGroups, "train", "PodGroupInitiallyScheduled", "True Scheduled")

	// The extra alone would make room.
	s.nodes.Linger.Store(true)
	s.Apply(nativeGroup("urgent", 2, "priority: 100"), grouped("urgent", 2))
	s.awaitCondition(nativeGroups, "train", "DisruptionTarget", "True PreemptionByScheduler")
	s.nodes.Linger.Store(false)
	s.awaitEnd(id, events.Failed, events.ReasonPreempted)
	s.awaitRunning("urgent", 2)
	s.awaitCondition(nativeGroups, "train", "DisruptionTarget", "False Scheduled") // its new Pods fit in what is left
}

func testBasicGroup(t *testing.T, b bed) {
	s := b.fake(t, 2).startWithGroups()
	s.Apply(grouped("serve", 3))
	s.eventually(func(c assert.TestingT) { assert.Contains(c, s.Events("muster"), "serve does not exist; create it") })
	s.Apply(nativeGroup("serve", 0, ""))
	pods := s.awaitPods("serve", 2, 1)
	assert.NotEqual(t, pods[0].Annotations["muster.dev/gang"], pods[1].Annotations["muster.dev/gang"])
	s.awaitCondition(nativeGroups, "serve", "PodGroupInitiallyScheduled", "True Scheduled")
}

func testGroupClaim(t *testing.T, b bed) {
	s := b.fake(t, 2).withDevices()
	s.Apply(s.slice("", "a", "a"), s.resourceClaim("link"))
	s.startWithGroups()
	s.Apply(nativeGroup("train", 2, "resourceClaims: [{name: device, resourceClaimName: link}]"), grouped("train", 2, sharing("link"), cpu("4")))
	id, pods := s.awaitRunning("train", 2)
	assert.Len(t, s.held(), 1)
	assert.Equal(t, "podgroups", s.Kubectl("get", "resourceclaim", "link", "-o", "jsonpath={.status.reservedFor[0].resource}"))
	s.nodes.Exit(0, pods.Names()...)
	s.stories.Await(id, events.Succeeded)
	s.eventually(func(c assert.TestingT) { assert.Empty(c, s.held()) })
}

func testComposite(t *testing.T, b bed) {
	s := b.fake(t, 0)
	add := func(zone, rack string, count int) []string {
		return s.nodes.Add(count, inRack(rack), func(n *corev1.Node) { n.Labels["zone"] = zone })
	}
	add("east", "a", 2)
	add("east", "b", 1)
	west := add("west", "c", 2)
	s.startWithGroups()
	s.Apply("{apiVersion: scheduling.k8s.io/v1alpha3, kind: CompositePodGroup, metadata: {name: top}, spec: {schedulingPolicy: {gang: {minGroupCount: 2}}, " + within("zone") + "}}")
	for _, name := range []string{"a", "b", "c"} {
		s.Apply(nativeGroup(name, 2, "parentCompositePodGroupName: top, "+within("rack")), grouped(name, 2))
	}
	s.awaitPods("c", 0, 2)
	s.muster.AwaitReason(s.gang("top"), events.ReasonNeverFits)
	assert.Empty(t, s.Pods("").Bound().Names())

	next := add("west", "d", 2)
	assert.ElementsMatch(t, [][]string{west, next}, [][]string{s.awaitPods("a", 2, 0).Nodes(), s.awaitPods("b", 2, 0).Nodes()})
	s.awaitCondition("compositepodgroups", "top", "CompositePodGroupInitiallyScheduled", "True Scheduled")

	// The third group starts whole, and in the zone of the rest.
	add("west", "e", 1)
	s.awaitUnbound("c", events.ReasonInsufficientResources)
	last := append([]string{s.node(7)}, add("west", "e", 1)...)
	_, pods := s.awaitRunning("c", 2)
	assert.Equal(t, last, pods.Nodes())
}
