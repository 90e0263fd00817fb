//go:build e2e

package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// gpu is the extended resource of the fixture's DeviceClass. Only one class in a cluster can have each name.
func (f *fixture) gpu() string { return f.Name + ".example.com/gpu" }

func (f *fixture) withGPUClass() *fixture { return f.withClassFor(f.gpu()) }

// withClassFor is withDevices, with a class that stands for an extended resource.
func (f *fixture) withClassFor(name string) *fixture {
	f.withDevices().Kubectl("patch", "deviceclass", f.Name, "-p", "spec: {extendedResourceName: "+name+"}")
	return f
}

func amountOf(name string, count int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceName(name): *resource.NewQuantity(count, resource.DecimalSI)}
}

// limitedTo asks for an extended resource, and next to no CPU.
func limitedTo(name string, count int64) edit {
	return func(p *corev1.PodTemplateSpec) {
		small(p)
		p.Spec.Containers[0].Resources.Limits = amountOf(name, count)
	}
}

func (f *fixture) gpus(count int64) edit { return limitedTo(f.gpu(), count) }

func (f *fixture) gpuJobFile(size int, name string) string {
	return fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s,
roles: [{count: %[2]d, image: busybox, resources: {%[3]s: 1}, nodeSelector: {%[4]s: %[1]s}}]}`, f.Name, size, name, testbed.OwnerLabel)
}

func (f *fixture) resourceClaims() []resourcev1.ResourceClaim {
	return testbed.Decode[resourcev1.ResourceClaimList](f.t, f.Kubectl("get", "resourceclaims", "-o", "json")).Items
}

func (f *fixture) awaitResourceClaims(count int) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) { assert.Len(c, f.resourceClaims(), count) })
}

// extendedClaim returns the claim that a Pod's status names.
func (f *fixture) extendedClaim(pod corev1.Pod) resourcev1.ResourceClaim {
	f.t.Helper()
	require.NotNil(f.t, pod.Status.ExtendedResourceClaimStatus, pod.Name)
	name := pod.Status.ExtendedResourceClaimStatus.ResourceClaimName
	return testbed.Decode[resourcev1.ResourceClaim](f.t, f.Kubectl("get", "resourceclaim", name, "-o", "json"))
}

func testExtendedResources(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).withClassFor(model.GPU)
	f.nodes.Add(1, func(n *corev1.Node) { n.Status.Allocatable[model.GPU] = resource.MustParse("1") })
	f.Apply(f.resourceSlice(f.node(0), "a", "a"))
	f.start()
	f.Apply(job("four", 4, limitedTo(model.GPU, 1)))
	assert.Contains(t, f.awaitUnbound("four", events.ReasonNeverFits), "room for 3")

	f.Apply(job("three", 3, limitedTo(model.GPU, 1)))
	id, pods := f.awaitRunning("three", 3)
	both := []string{f.node(0) + "/d0 for 1", f.node(0) + "/d1 for 1"}
	assert.Equal(t, both, f.allocatedDevices())
	for _, pod := range pods {
		assert.Equal(t, pod.Spec.NodeName == f.node(0), pod.Status.ExtendedResourceClaimStatus != nil, "only a Pod with no device plugin has a claim")
	}

	submitted := f.muster.Submit(f.gpuJobFile(3, model.GPU))
	implicit := f.muster.Submit(f.gpuJobFile(2, resourcev1.ResourceDeviceClassPrefix+f.Name))
	assert.Contains(t, f.muster.AwaitReason(submitted, events.ReasonInsufficientResources), "held by "+f.gang("three"))
	f.nodes.Exit(0, pods.Names()...)
	f.eventLog.Await(id, events.Succeeded)
	for _, next := range []struct {
		id   string
		size int
	}{{submitted, 3}, {implicit, 2}} {
		pods = f.awaitSelected(gangSelector(next.id), next.size, 0)
		assert.Equal(t, both, f.allocatedDevices())
		f.nodes.Exit(0, pods.Names()...)
		assert.Equal(t, 1, f.eventLog.Await(next.id, events.Succeeded).Gang.Attempt, "the devices were free when their room was")
	}
	f.awaitResourceClaims(0)
}

func testExtendedClaimOfEachScheduler(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).withGPUClass()
	f.Apply(f.resourceSlice(f.node(0), slices.Repeat([]string{"a"}, 12)...))
	f.start()
	container := func(name, resource string, count int64) corev1.Container {
		return corev1.Container{Name: name, Image: "busybox", Resources: corev1.ResourceRequirements{Limits: amountOf(resource, count)}}
	}
	several := func(p *corev1.PodTemplateSpec) {
		sidecar := container("sidecar", f.gpu(), 1)
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		p.Spec.InitContainers = []corev1.Container{container("first", f.gpu(), 4), sidecar, container("second", f.gpu(), 4)}
		p.Spec.Containers = append(p.Spec.Containers, container("implicit", resourcev1.ResourceDeviceClassPrefix+f.Name, 1))
	}
	f.Apply(pod("theirs", f.gpus(2), several, byKubeScheduler))
	theirs := f.awaitPods("theirs", 1, 0)[0]
	f.awaitBooked(f.node(0), f.gpu(), "6/12")
	f.Apply(pod("ours", f.gpus(2), several))
	ours := f.awaitPods("ours", 1, 0)[0]
	f.awaitBooked(f.node(0), f.gpu(), "12/12")

	want, got := f.extendedClaim(theirs), f.extendedClaim(ours)
	assert.Equal(t, want.Spec, got.Spec)
	assert.Equal(t, want.Finalizers, got.Finalizers)
	assert.Subset(t, got.Annotations, want.Annotations)
	assert.True(t, metav1.IsControlledBy(&got, &ours))
	assert.ElementsMatch(t, theirs.Status.ExtendedResourceClaimStatus.RequestMappings, ours.Status.ExtendedResourceClaimStatus.RequestMappings)
}

func testGPUCountsOnce(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).withGPUClass()
	f.Apply(f.resourceSlice(f.node(0), "a", "a", "a", "a", "a"))
	f.startWith(settings{top: fmt.Sprintf("queues: [{name: %s, namespaces: [%[1]s], limits: {%s: 2}}]", f.Name, f.gpu())})
	f.Apply(pod("their-plain", f.gpus(1), byKubeScheduler), pod("their-claim", claimFromTemplate("one"), byKubeScheduler))
	f.awaitSelected("", 2, 0)
	f.Apply(job("plain", 1, f.gpus(1)), job("claim", 1, claimFromTemplate("one")))
	_, pods := f.awaitRunning("plain", 1)
	f.awaitRunning("claim", 1)
	f.awaitBooked(f.node(0), f.gpu(), "4/5")
	f.awaitBooked(f.node(0), model.DevicePrefix+f.Name, "4/5")

	f.Apply(job("over", 1, claimFromTemplate("one")))
	f.awaitUnbound("over", events.ReasonQueueLimitReached)
	f.nodes.Exit(0, pods.Names()...)
	f.awaitRunning("over", 1)
	f.awaitBooked(f.node(0), f.gpu(), "4/5")
}

func testExtendedPreemption(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).withGPUClass()
	f.Apply(f.resourceSlice(f.node(0), "a", "a"))
	f.start()
	f.Apply(pod("plain", f.gpus(1), class("low")))
	plain, _ := f.awaitRunning("plain", 1)
	f.Apply(pod("claim", claimFromTemplate("one"), class("low")))
	claim, _ := f.awaitRunning("claim", 1)

	// The newer gang is the first victim, so each is preempted by a gang that asks in the other way.
	f.Apply(job("urgent-plain", 1, f.gpus(1), class("high")))
	f.awaitEnd(claim, events.Failed, events.ReasonPreempted)
	f.awaitRunning("urgent-plain", 1)
	f.Apply(job("urgent-claim", 1, claimFromTemplate("one"), class("high")))
	f.awaitEnd(plain, events.Failed, events.ReasonPreempted)
	f.awaitRunning("urgent-claim", 1)
	assert.Len(t, f.allocatedDevices(), 2)
}

func testExtendedClaimsOfAFailedStart(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).withGPUClass()
	f.Apply(f.resourceSlice(f.node(0), "a", "a"))
	f.refuseBindings(f.node(0))
	f.start()
	f.Apply(job("train", 2, f.gpus(1)))
	f.awaitEnd(f.gang("train"), events.Failed, events.ReasonStartFailed)
	assert.Empty(t, f.allocatedDevices())
	f.awaitResourceClaims(0)

	// The Pods' statuses still name the claims, so their next gang must make those again, and not go to a device plugin.
	f.Kubectl("cordon", f.node(0))
	f.nodes.Add(1, func(n *corev1.Node) { n.Status.Allocatable[corev1.ResourceName(f.gpu())] = resource.MustParse("2") })
	f.awaitUnbound("train", events.ReasonNeverFits)
	f.Apply(f.resourceSlice(f.nodes.Add(1)[0], "a", "a"))
	for _, pod := range f.awaitPods("train", 2, 0) {
		assert.Equal(t, f.node(2), f.extendedClaim(pod).Status.Allocation.Devices.Results[0].Pool)
	}
}

func testExtendedClaimsAfterACrash(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).withGPUClass()
	f.Apply(f.resourceSlice(f.node(0), "a", "a", "a", "a"))
	proxy := suite.cluster.Proxy(t, "")
	proxy.HoldBindings(0)
	f.startWith(settings{proxy: proxy, services: []string{"validate", "assemble", "place", "observe", "preempt", "failure", "gateway"}})
	kill := f.muster.Serve("bind")
	f.Apply(job("kept", 2, f.gpus(1)))
	cancelled := f.muster.Submit(f.gpuJobFile(2, f.gpu()))
	f.eventually(func(c assert.TestingT) { assert.Len(c, f.allocatedDevices(), 4) })
	kill()
	proxy.ReleaseBindings()
	f.muster.Command("cancel", cancelled).Run(t)
	f.eventLog.Await(cancelled, events.Stopping)

	f.muster.Serve("bind")
	f.eventLog.Await(cancelled, events.Cancelled)
	_, pods := f.awaitRunning("kept", 2)
	f.awaitResourceClaims(2)
	for _, pod := range pods {
		assert.Equal(t, pod.UID, f.extendedClaim(pod).Status.ReservedFor[0].UID)
	}
}

func testDeviceTaintRule(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).withGPUClass()
	f.Apply(f.resourceSlice(f.node(0), "a", "a", "a"))
	f.start()
	f.awaitBooked(f.node(0), f.gpu(), "0/3")
	f.Apply(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: DeviceTaintRule, metadata: {name: %s},
spec: {deviceSelector: {driver: %[1]s, device: d0}, taint: {key: broken, effect: NoSchedule}}}`, f.Name))
	f.awaitBooked(f.node(0), f.gpu(), "0/2")

	f.Apply(job("plain", 1, f.gpus(1)), job("claim", 1, claimFromTemplate("one")))
	f.awaitSelected("", 2, 0)
	assert.Equal(t, []string{f.node(0) + "/d1 for 1", f.node(0) + "/d2 for 1"}, f.allocatedDevices())
	f.Apply(job("third", 1, claimFromTemplate("one")))
	f.awaitUnbound("third", events.ReasonInsufficientResources)
	f.Kubectl("delete", "devicetaintrule", f.Name)
	f.awaitRunning("third", 1)
}

// The test does the work of the driver.
func testBindingConditions(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).withDevices()
	const conditions = "name: d0, bindingConditions: [Attached], bindingFailureConditions: [Broken],"
	f.Apply(strings.Replace(f.resourceSlice(f.node(0), "a"), "name: d0,", conditions, 1), f.resourceClaim("fabric"))
	f.start()
	report := func(condition string) {
		f.awaitWhy(f.gang("train"), "does not yet have the condition Attached")
		assert.Empty(t, f.pods("train").Bound().Names())
		f.Kubectl("patch", "resourceclaim", "fabric", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(
			`status: {devices: [{driver: %s, pool: %s, device: d0, conditions: [
{type: %s, status: "True", reason: Test, message: so it is, lastTransitionTime: "2030-01-01T00:00:00Z"}]}]}`, f.Name, f.node(0), condition))
	}
	f.Apply(job("train", 2, sharedClaim("fabric")))
	report("Broken")
	assert.Contains(t, f.eventLog.Await(f.gang("train"), events.Requeued).Gang.Message, "has the condition Broken: so it is")
	f.eventually(func(c assert.TestingT) { assert.Len(c, f.allocatedDevices(), 1) })
	report("Attached")
	f.awaitRunning("train", 2)
}
