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

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

// withDevices creates a DeviceClass and the ResourceClaimTemplate "one". The class and its driver have the fixture's name.
func (f *fixture) withDevices() *fixture {
	f.Apply(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %s},
spec: {selectors: [{cel: {expression: 'device.driver == "%[1]s"'}}]}}`, f.Name), f.claimTemplate("one", ""))
	return f
}

// resourceSlice returns a ResourceSlice with a device for each model. If node is empty, every node can reach the devices.
func (f *fixture) resourceSlice(node string, models ...string) string {
	where, devices := "nodeName: "+node, ""
	if node == "" {
		where = "allNodes: true"
		node = f.Name
	}
	for i, model := range models {
		devices += fmt.Sprintf("{name: d%d, attributes: {model: {string: %s}}},", i, model)
	}
	return fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %s},
spec: {driver: %s, %s, pool: {name: %[1]s, generation: 1, resourceSliceCount: 1}, devices: [%[4]s]}}`, node, f.Name, where, devices)
}

func (f *fixture) claimSpec(model string) string {
	if model != "" {
		model = fmt.Sprintf(`selectors: [{cel: {expression: 'device.attributes["%s"].model == "%s"'}}]`, f.Name, model)
	}
	return fmt.Sprintf("{devices: {requests: [{name: r, exactly: {deviceClassName: %s, %s}}]}}", f.Name, model)
}

func (f *fixture) claimTemplate(name, model string) string {
	return fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %s}, spec: {spec: %s}}", name, f.claimSpec(model))
}

func (f *fixture) resourceClaim(name string) string {
	return fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %s}, spec: %s}", name, f.claimSpec(""))
}

func claimFromTemplate(template string) edit {
	return func(p *corev1.PodTemplateSpec) {
		cpu("100m")(p)
		p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimTemplateName: &template}}
	}
}

func sharedClaim(claim string) edit {
	return func(p *corev1.PodTemplateSpec) {
		cpu("100m")(p)
		p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimName: &claim}}
	}
}

// allocatedDevices returns "POOL/DEVICE for N" for each allocated claim, where N counts its consumers.
// For a claim that is reserved but not allocated, it returns "a reservation".
func (f *fixture) allocatedDevices() (held []string) {
	for _, claim := range testbed.Decode[resourcev1.ResourceClaimList](f.t, f.Kubectl("get", "resourceclaims", "-o", "json")).Items {
		if a := claim.Status.Allocation; a != nil {
			require.Len(f.t, a.Devices.Results, 1)
			held = append(held, fmt.Sprintf("%s/%s for %d", a.Devices.Results[0].Pool, a.Devices.Results[0].Device, len(claim.Status.ReservedFor)))
		} else if len(claim.Status.ReservedFor) > 0 {
			held = append(held, "a reservation")
		}
	}
	slices.Sort(held)
	return held
}

func testDevices(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).withDevices()
	proxy := suite.cluster.Proxy(t, "")
	f.Apply(f.resourceSlice(f.node(0), "a"), f.resourceSlice(f.node(1), "a"))
	f.startWith(settings{proxy: proxy})
	f.Apply(job("three", 3, claimFromTemplate("one")))
	assert.Contains(t, f.awaitUnbound("three", events.ReasonNeverFits), "1 devices.muster.dev/"+f.Name)
	assert.Empty(t, f.allocatedDevices())

	f.Apply(job("two", 2, claimFromTemplate("one")))
	id, pods := f.awaitRunning("two", 2)
	assert.Equal(t, []string{f.node(0) + "/d0 for 1", f.node(1) + "/d0 for 1"}, f.allocatedDevices())
	assert.Empty(t, f.pods("three").Bound().Names())
	writes := proxy.Writes()
	afterBinding := writes[slices.IndexFunc(writes, func(w string) bool { return strings.HasSuffix(w, "/binding") }):]
	assert.NotContains(t, strings.Join(afterBinding, " "), "resourceclaims", "every claim is reserved before any Pod is bound")

	f.Apply(job("next", 2, claimFromTemplate("one")))
	assert.Contains(t, f.awaitUnbound("next", events.ReasonInsufficientResources), "held by "+f.gang("two"))
	f.nodes.Exit(0, pods.Names()...)
	f.eventLog.Await(id, events.Succeeded)
	f.awaitRunning("next", 2)
	assert.Equal(t, 1, f.eventLog.Await(f.gang("next"), events.Bound).Gang.Attempt, "the devices were free when their room was")
}

func testRemoteDevices(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).withDevices()
	f.Apply(f.resourceSlice("", "a", "a"))
	f.start()
	f.Apply(job("three", 3, claimFromTemplate("one")))
	assert.Contains(t, f.awaitUnbound("three", events.ReasonClaimsNotReady), "too few of its devices are free")
	assert.Empty(t, f.allocatedDevices())
	f.Apply(job("two", 2, claimFromTemplate("one"), cpu("4")))
	f.awaitRunning("two", 2)
	assert.Equal(t, []string{f.Name + "/d0 for 1", f.Name + "/d1 for 1"}, f.allocatedDevices())
}

func testSharedClaim(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).withDevices().start()
	f.Apply(f.resourceSlice(f.node(1), "a", "a"), job("train", 3, sharedClaim("common"), cpu("1300m")))
	assert.Contains(t, f.awaitUnbound("train", events.ReasonClaimsNotReady), "common does not exist")
	f.Apply(f.resourceClaim("common"))
	id, pods := f.awaitRunning("train", 3)
	assert.Equal(t, []string{f.node(1) + "/d0 for 3"}, f.allocatedDevices())
	assert.Equal(t, []string{f.node(1)}, slices.Compact(pods.Nodes()))

	// The node is full, so a replacement must inherit its slot.
	f.Kubectl("delete", "pod", pods[0].Name)
	pods = f.awaitPods("train", 3, 0)
	f.eventually(func(c assert.TestingT) { assert.Equal(c, []string{f.node(1) + "/d0 for 3"}, f.allocatedDevices()) })
	f.nodes.Exit(0, pods.Names()...)
	f.eventLog.Await(id, events.Succeeded)
	assert.Empty(t, f.allocatedDevices())
}

func testDeviceSelector(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).withDevices()
	f.Apply(f.resourceSlice(f.node(0), "small", "small"), f.resourceSlice(f.node(1), "small", "big"), f.claimTemplate("big", "big"))
	f.start()
	f.Apply(job("first", 1, claimFromTemplate("big")))
	f.awaitRunning("first", 1)
	assert.Equal(t, []string{f.node(1) + "/d1 for 1"}, f.allocatedDevices())
	f.Apply(job("second", 1, claimFromTemplate("big")))
	f.awaitUnbound("second", events.ReasonInsufficientResources)
}

func testDevicePreemption(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).withDevices()
	f.Apply(f.resourceSlice(f.node(0), "a", "a"))
	f.start()
	f.Apply(job("victim", 2, claimFromTemplate("one"), class("low")))
	victim, _ := f.awaitRunning("victim", 2)
	f.Apply(job("urgent", 1, claimFromTemplate("one"), class("high")))
	f.awaitEnd(victim, events.Failed, events.ReasonPreempted)
	f.awaitRunning("urgent", 1)
	assert.Len(t, f.allocatedDevices(), 1)
}

func testDevicesOfAFailedStart(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).withDevices()
	proxy := suite.cluster.Proxy(t, "")
	f.Apply(f.resourceSlice(f.node(0), "a", "a"))
	proxy.HoldBindings(0)
	f.startWith(settings{proxy: proxy})
	f.Apply(job("train", 2, claimFromTemplate("one")))
	f.eventually(func(c assert.TestingT) { assert.Len(c, f.allocatedDevices(), 2) })
	f.refuseBindings(f.node(0))
	proxy.ReleaseBindings()
	f.awaitEnd(f.gang("train"), events.Failed, events.ReasonStartFailed)
	assert.Empty(t, f.allocatedDevices())
	assert.Len(t, f.pods("train").Unbound().Names(), 2)
}

func testDevicesOfARefusedJoiner(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).withDevices()
	f.Apply(f.resourceSlice(f.node(0), "a"))
	f.start()
	f.Apply(podGroup("serve", "minMember: 1"), deployment("serve", 2, claimFromTemplate("one")))
	f.awaitPods("serve", 1, 1)
	f.refuseBindings(f.node(1))
	f.Apply(f.resourceSlice(f.node(1), "a"))
	f.eventually(func(c assert.TestingT) {
		assert.Contains(c, f.muster.Command("why", f.gang("serve")).Run(t), "spoken for")
		assert.Equal(c, []string{f.node(0) + "/d0 for 1"}, f.allocatedDevices())
	})
}

func testSubmittedClaims(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0).withDevices()
	f.nodes.Add(1, inRack("a"))
	rack := f.nodes.Add(1, inRack("b"))
	f.Apply(f.resourceSlice(f.node(0), "a", "a", "a"), f.resourceSlice(rack[0], "a", "a", "a"), f.resourceClaim("common"))
	f.start()
	id := f.muster.Submit(fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s, roles: [{count: 2, image: busybox, nodeSelector: {%[2]s: %[1]s}, podSpec: {
resourceClaims: [{name: own, resourceClaimTemplateName: one}, {name: all, resourceClaimName: common}],
volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}]}`, f.Name, testbed.OwnerLabel))
	f.eventually(func(c assert.TestingT) { assert.Contains(c, f.muster.Command("why", id).Run(t), "data does not exist") })
	f.Apply(f.volume("data", "", "rack", "b"), volumeClaim("data", "''"))
	pods := f.awaitSelected(gangSelector(id), 2, 0)
	assert.Equal(t, rack, slices.Compact(pods.Nodes()))
	assert.Len(t, f.allocatedDevices(), 3)
	f.nodes.Exit(0, pods.Names()...)
	f.eventLog.Await(id, events.Succeeded)
	assert.Empty(t, f.allocatedDevices())
}
