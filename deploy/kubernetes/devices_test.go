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

// withDevices gives the scene a driver and a class of its name, and the template "one".
func (s *scene) withDevices() *scene {
	s.Apply(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %s},
spec: {selectors: [{cel: {expression: 'device.driver == "%[1]s"'}}]}}`, s.Name), s.claimTemplate("one", ""))
	return s
}

// slice has a device for each model, on a node or, with none, within reach of all.
func (s *scene) slice(node string, models ...string) string {
	where, devices := "nodeName: "+node, ""
	if node == "" {
		where, node = "allNodes: true", s.Name
	}
	for i, model := range models {
		devices += fmt.Sprintf("{name: d%d, attributes: {model: {string: %s}}},", i, model)
	}
	return fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %s},
spec: {driver: %s, %s, pool: {name: %[1]s, generation: 1, resourceSliceCount: 1}, devices: [%[4]s]}}`, node, s.Name, where, devices)
}

func (s *scene) claimSpec(model string) string {
	if model != "" {
		model = fmt.Sprintf(`selectors: [{cel: {expression: 'device.attributes["%s"].model == "%s"'}}]`, s.Name, model)
	}
	return fmt.Sprintf("{devices: {requests: [{name: r, exactly: {deviceClassName: %s, %s}}]}}", s.Name, model)
}

func (s *scene) claimTemplate(name, model string) string {
	return fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %s}, spec: {spec: %s}}", name, s.claimSpec(model))
}

func (s *scene) resourceClaim(name string) string {
	return fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %s}, spec: %s}", name, s.claimSpec(""))
}

func claiming(template string) edit {
	return func(p *corev1.PodTemplateSpec) {
		cpu("100m")(p)
		p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimTemplateName: &template}}
	}
}

func sharing(claim string) edit {
	return func(p *corev1.PodTemplateSpec) {
		cpu("100m")(p)
		p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimName: &claim}}
	}
}

// held has "POOL/DEVICE for N" for each claim that is allocated or reserved.
func (s *scene) held() (held []string) {
	for _, claim := range testbed.Decode[resourcev1.ResourceClaimList](s.t, s.Kubectl("get", "resourceclaims", "-o", "json")).Items {
		if a := claim.Status.Allocation; a != nil {
			require.Len(s.t, a.Devices.Results, 1)
			held = append(held, fmt.Sprintf("%s/%s for %d", a.Devices.Results[0].Pool, a.Devices.Results[0].Device, len(claim.Status.ReservedFor)))
		} else if len(claim.Status.ReservedFor) > 0 {
			held = append(held, "a reservation")
		}
	}
	slices.Sort(held)
	return held
}

func testDevices(t *testing.T, b bed) {
	s, proxy := b.fake(t, 2).withDevices(), b.cluster.Proxy(t, "")
	s.Apply(s.slice(s.node(0), "a"), s.slice(s.node(1), "a"))
	s.startWith(settings{via: proxy})
	s.Apply(job("three", 3, claiming("one")))
	assert.Contains(t, s.awaitUnbound("three", events.ReasonNeverFits), "1 devices.muster.dev/"+s.Name)
	assert.Empty(t, s.held())

	s.Apply(job("two", 2, claiming("one")))
	id, pods := s.awaitRunning("two", 2)
	assert.Equal(t, []string{s.node(0) + "/d0 for 1", s.node(1) + "/d0 for 1"}, s.held())
	assert.Empty(t, s.pods("three").Bound().Names())
	writes := proxy.Writes()
	afterBinding := writes[slices.IndexFunc(writes, func(w string) bool { return strings.HasSuffix(w, "/binding") }):]
	assert.NotContains(t, strings.Join(afterBinding, " "), "resourceclaims", "every claim is reserved before any Pod is bound")

	s.Apply(job("next", 2, claiming("one")))
	assert.Contains(t, s.awaitUnbound("next", events.ReasonInsufficientResources), "held by "+s.gang("two"))
	s.nodes.Exit(0, pods.Names()...)
	s.stories.Await(id, events.Succeeded)
	s.awaitRunning("next", 2)
	assert.Equal(t, 1, s.stories.Await(s.gang("next"), events.Bound).Gang.Attempt, "the devices were free when their room was")
}

func testRemoteDevices(t *testing.T, b bed) {
	s := b.fake(t, 3).withDevices()
	s.Apply(s.slice("", "a", "a"))
	s.start()
	s.Apply(job("three", 3, claiming("one")))
	assert.Contains(t, s.awaitUnbound("three", events.ReasonClaimsNotReady), "too few of its devices are free")
	assert.Empty(t, s.held())
	s.Apply(job("two", 2, claiming("one"), cpu("4")))
	s.awaitRunning("two", 2)
	assert.Equal(t, []string{s.Name + "/d0 for 1", s.Name + "/d1 for 1"}, s.held())
}

func testSharedClaim(t *testing.T, b bed) {
	s := b.fake(t, 2).withDevices().start()
	s.Apply(s.slice(s.node(1), "a", "a"), job("train", 3, sharing("common"), cpu("1300m")))
	assert.Contains(t, s.awaitUnbound("train", events.ReasonClaimsNotReady), "common does not exist")
	s.Apply(s.resourceClaim("common"))
	id, pods := s.awaitRunning("train", 3)
	assert.Equal(t, []string{s.node(1) + "/d0 for 3"}, s.held())
	assert.Equal(t, []string{s.node(1)}, slices.Compact(pods.Nodes()))

	// The node is full, so a replacement must inherit its slot.
	s.Kubectl("delete", "pod", pods[0].Name)
	pods = s.awaitPods("train", 3, 0)
	s.eventually(func(c assert.TestingT) { assert.Equal(c, []string{s.node(1) + "/d0 for 3"}, s.held()) })
	s.nodes.Exit(0, pods.Names()...)
	s.stories.Await(id, events.Succeeded)
	assert.Empty(t, s.held())
}

func testDeviceSelector(t *testing.T, b bed) {
	s := b.fake(t, 2).withDevices()
	s.Apply(s.slice(s.node(0), "small", "small"), s.slice(s.node(1), "small", "big"), s.claimTemplate("big", "big"))
	s.start()
	s.Apply(job("first", 1, claiming("big")))
	s.awaitRunning("first", 1)
	assert.Equal(t, []string{s.node(1) + "/d1 for 1"}, s.held())
	s.Apply(job("second", 1, claiming("big")))
	s.awaitUnbound("second", events.ReasonInsufficientResources)
}

func testDevicePreemption(t *testing.T, b bed) {
	s := b.fake(t, 1).withDevices()
	s.Apply(s.slice(s.node(0), "a", "a"))
	s.start()
	s.Apply(job("victim", 2, claiming("one"), class("low")))
	victim, _ := s.awaitRunning("victim", 2)
	s.Apply(job("urgent", 1, claiming("one"), class("high")))
	s.awaitEnd(victim, events.Failed, events.ReasonPreempted)
	s.awaitRunning("urgent", 1)
	assert.Len(t, s.held(), 1)
}

func testDevicesOfAFailedStart(t *testing.T, b bed) {
	s, proxy := b.fake(t, 1).withDevices(), b.cluster.Proxy(t, "")
	s.Apply(s.slice(s.node(0), "a", "a"))
	proxy.HoldBindings(0)
	s.startWith(settings{via: proxy})
	s.Apply(job("train", 2, claiming("one")))
	s.eventually(func(c assert.TestingT) { assert.Len(c, s.held(), 2) })
	s.refuseBindings(s.node(0))
	proxy.ReleaseBindings()
	s.awaitEnd(s.gang("train"), events.Failed, events.ReasonStartFailed)
	assert.Empty(t, s.held())
	assert.Len(t, s.pods("train").Unbound().Names(), 2)
}

func testDevicesOfARefusedJoiner(t *testing.T, b bed) {
	s := b.fake(t, 2).withDevices()
	s.Apply(s.slice(s.node(0), "a"))
	s.start()
	s.Apply(podGroup("serve", "minMember: 1"), deployment("serve", 2, claiming("one")))
	s.awaitPods("serve", 1, 1)
	s.refuseBindings(s.node(1))
	s.Apply(s.slice(s.node(1), "a"))
	s.eventually(func(c assert.TestingT) {
		assert.Contains(c, s.muster.Command("why", s.gang("serve")).Run(t), "spoken for")
		assert.Equal(c, []string{s.node(0) + "/d0 for 1"}, s.held())
	})
}

func testSubmittedClaims(t *testing.T, b bed) {
	s := b.fake(t, 0).withDevices()
	s.nodes.Add(1, inRack("a"))
	rack := s.nodes.Add(1, inRack("b"))
	s.Apply(s.slice(s.node(0), "a", "a", "a"), s.slice(rack[0], "a", "a", "a"), s.resourceClaim("common"))
	s.start()
	id := s.muster.Submit(fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s, roles: [{count: 2, image: busybox, nodeSelector: {%[2]s: %[1]s}, podSpec: {
resourceClaims: [{name: own, resourceClaimTemplateName: one}, {name: all, resourceClaimName: common}],
volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}]}`, s.Name, testbed.OwnerLabel))
	s.eventually(func(c assert.TestingT) { assert.Contains(c, s.muster.Command("why", id).Run(t), "data does not exist") })
	s.Apply(s.volume("data", "", "rack", "b"), volumeClaim("data", "''"))
	pods := s.awaitSelected(ofGang(id), 2, 0)
	assert.Equal(t, rack, slices.Compact(pods.Nodes()))
	assert.Len(t, s.held(), 3)
	s.nodes.Exit(0, pods.Names()...)
	s.stories.Await(id, events.Succeeded)
	assert.Empty(t, s.held())
}
