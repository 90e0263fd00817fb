//go:build e2e

package kubernetes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

const nativeGroups = "podgroups.scheduling.k8s.io"

func (f *fixture) startWithGroups() *fixture {
	return f.startWith(settings{kubernetes: "compositePodGroups: true"})
}

func inPodGroup(name string) edit {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &name}
	}
}

// childOf has the fields of a group that is in a composite. The API server wants such a group to name a Workload, which need not exist.
func childOf(parent, name string) string {
	return fmt.Sprintf("parentCompositePodGroupName: %s, workloadRef: {workloadName: w, templateName: %s}", parent, name)
}

func rootComposite(name string, minGroups int, fields string) string {
	return composite(name, minGroups, "workloadRef: {workloadName: w, templateName: "+name+"}, "+fields)
}

func composite(name string, minGroups int, fields string) string {
	return fmt.Sprintf("{apiVersion: scheduling.k8s.io/v1alpha3, kind: CompositePodGroup, metadata: {name: %s}, "+
		"spec: {schedulingPolicy: {gang: {minGroupCount: %d}}, %s}}", name, minGroups, fields)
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
	return job(name, size, append(edits, inPodGroup(name))...)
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
	f.Apply(nativeGroup("urgent", 2, "priorityClassName: high"), groupedJob("urgent", 2, class("high")))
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
	f.Apply(rootComposite("top", 2, topologyConstraint("zone")))
	for _, name := range []string{"a", "b", "c"} {
		f.Apply(nativeGroup(name, 2, childOf("top", name)+", "+topologyConstraint("rack")), groupedJob(name, 2))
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

func testCompositeChoice(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 4)
	f.Apply(rootComposite("top", 2, ""), nativeGroup("a", 2, childOf("top", "a")), groupedJob("a", 2, cpu("9")))
	for _, name := range []string{"b", "c"} {
		f.Apply(nativeGroup(name, 2, childOf("top", name)), groupedJob(name, 2))
	}
	f.startWithGroups()
	id := gangOf(f.awaitPods("b", 2, 0))
	assert.Equal(t, id, gangOf(f.awaitPods("c", 2, 0)))
	f.awaitUnbound("a", events.ReasonNeverFits)
	f.awaitCondition(nativeGroups, "a", "PodGroupInitiallyScheduled", "False Unschedulable")
	f.awaitCondition(nativeGroups, "b", "PodGroupInitiallyScheduled", "True Scheduled")
}

// startCompositeInTwoGangs has the composite's third group start later, as a gang of its own.
func (f *fixture) startCompositeInTwoGangs(disruptionMode string) {
	f.Apply(rootComposite("top", 2, "disruptionMode: {"+disruptionMode+": {}}"))
	for _, name := range []string{"a", "b", "c"} {
		f.Apply(nativeGroup(name, 2, childOf("top", name)), pod(name+"0", inPodGroup(name)), pod(name+"1", inPodGroup(name)))
	}
	f.eventLog.Await(f.gang("top"), events.Running)
	f.nodes.Add(2)
	f.eventLog.Await(f.gang("c"), events.Running)
}

// The third group has all the room that the preemptor needs.
func testCompositePreemption(mode string, survivors int) testFunc {
	return func(t *testing.T, suite testSuite) {
		f := suite.newFakeFixture(t, 4).startWithGroups()
		f.startCompositeInTwoGangs(mode)
		f.Apply(pod("urgent", class("high")))
		f.awaitRunning("urgent", 1)
		f.awaitSelected(workloadLabel+"!=urgent", survivors, 0)
	}
}

func testCompositePreemptedOnRequest(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 4).startWithGroups()
	f.startCompositeInTwoGangs("all")
	f.muster.Command("preempt", f.gang("c")).Run(t)
	f.awaitSelected(workloadLabel, 0, 0)
}

func testJobScheduling(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	f.nodes.Add(2, inRack("a"))
	rack := f.nodes.Add(2, inRack("b"))
	f.start()
	withScheduling := func(name string, size int32, scheduling string) {
		spec := testbed.JSON(t, job(name, size).Spec)
		f.Apply(fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {scheduling: {%s}, %s}", name, scheduling, spec[1:]))
	}
	withScheduling("train", 4, "schedulingPolicy: {gang: {minCount: 3}}, "+topologyConstraint("rack"))
	f.awaitUnbound("train", events.ReasonNeverFits)
	rack = append(rack, f.nodes.Add(1, inRack("b"))...)
	assert.Equal(t, rack, f.awaitPods("train", 3, 1).Nodes())
	f.awaitOutput("True", "get", nativeGroups, "-o", `jsonpath={.items[0].status.conditions[?(@.type=="PodGroupInitiallyScheduled")].status}`)

	withScheduling("sweep", 3, "schedulingPolicy: {basic: {}}")
	f.awaitPods("sweep", 2, 1)
	f.Apply(job("plain", 2)) // the controller gives it a basic PodGroup too
	f.nodes.Add(1, inRack("c"))
	f.awaitPods("sweep", 3, 0)
	f.nodes.Add(1, inRack("c"))
	f.awaitUnbound("plain", events.ReasonInsufficientResources)
}

// A ConfigMap is the parent, since the Job's controller goes only by the reference to it.
func testParentWorkload(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	f.nodes.Add(1, inRack("a"))
	rack := f.nodes.Add(2, inRack("b"))
	f.start()
	f.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: parent}}", `{apiVersion: scheduling.k8s.io/v1beta1, kind: Workload, metadata: {name: w},
spec: {controllerRef: {kind: ConfigMap, name: parent}, podGroupTemplates: [{name: workers, schedulingPolicy: {gang: {minCount: 2}}, `+topologyConstraint("rack")+`}]}}`)
	parent := testbed.Decode[metav1.PartialObjectMetadata](t, f.Kubectl("get", "configmap", "parent", "-o", "json"))
	train := job("train", 4)
	train.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&parent, parent.GroupVersionKind())}
	train.Annotations = map[string]string{"scheduling.k8s.io/group-template-name": "workers"}
	f.Apply(train)
	assert.Equal(t, rack, f.awaitPods("train", 2, 2).Nodes())
}

func testGroupClaimTemplate(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).withDevices()
	f.Apply(f.resourceSlice("", "a", "a"), fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: link},
spec: {spec: {devices: {requests: [{name: device, exactly: {deviceClassName: %s}}]}}}}`, f.Name))
	f.startWithGroups()
	fromTemplate := func(p *corev1.PodTemplateSpec) {
		p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimTemplateName: new("link")}}
	}
	f.Apply(nativeGroup("train", 2, "resourceClaims: [{name: device, resourceClaimTemplateName: link}]"), groupedJob("train", 2, fromTemplate))
	f.awaitRunning("train", 2)
	assert.Len(t, f.allocatedDevices(), 1)
	f.Kubectl("delete", "job/train", nativeGroups+"/train")
	f.awaitOutput("", "get", "resourceclaims", "-o", "name")
}
