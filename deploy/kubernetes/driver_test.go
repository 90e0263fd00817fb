//go:build e2e

package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

const exampleGPU = "example.com/gpu"

// TestExampleDriver has a kubelet of Kubernetes 1.37, and the real example DRA driver. It needs root.
func TestExampleDriver(t *testing.T) {
	suite := newSuite(t, testbed.Kubernetes137, "KUBELETS=1")
	suite.cluster.StartExampleDriver(t, "n1")
	f := suite.newFixture(t, "")
	require.Contains(t, f.Kubectl("get", "node", "n1", "-o", "jsonpath={.status.nodeInfo.kubeletVersion}"), "v1.37.")
	f.Apply(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %s},
spec: {extendedResourceName: %s, selectors: [{cel: {expression: 'device.driver == "%s"'}}]}}`, f.Name, exampleGPU, testbed.ExampleDriver))
	f.Apply(f.claimTemplate("one", ""))
	f.start().awaitBooked("n1", exampleGPU, "0/2")

	byClaim := func(p *corev1.PodTemplateSpec) {
		claimFromTemplate("one")(p)
		p.Spec.Containers[0].Resources.Claims = []corev1.ResourceClaim{{Name: "device"}}
	}
	// Each gang needs both devices, so each starts only once the last one's have been given back.
	for _, way := range []struct {
		name string
		ask  edit
	}{
		{"claim", byClaim},
		{"plain", limitedTo(exampleGPU, 1)},
		{"implicit", limitedTo(resourcev1.ResourceDeviceClassPrefix+f.Name, 1)},
	} {
		f.Apply(job(way.name, 2, way.ask, command("sleep", "600")))
		id, _ := f.awaitRunning(way.name, 2)
		f.checkPrepared(id, func() { f.Kubectl("delete", "job", way.name) })
	}
	id := f.muster.Submit(fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s, gracePeriod: 1s,
roles: [{count: 2, image: "busybox:latest", command: [sleep, "600"], resources: {%[2]s: 1}}]}`, f.Name, exampleGPU))
	f.checkPrepared(id, func() { f.muster.Command("cancel", id).Run(t) })

	f.Apply(job("restarts", 1, small, command("true"), restartingAllContainers))
	f.eventLog.Await(f.gang("restarts"), events.Succeeded) // The kubelet declares the feature under the name that Muster looks for.
}

// checkPrepared checks that the driver has prepared both of its devices for a running gang's claims, and gives them up once the gang is stopped.
func (f *fixture) checkPrepared(id string, stop func()) {
	f.t.Helper()
	assert.Equal(f.t, 1, f.eventLog.Await(id, events.Running).Gang.Attempt)
	assert.Equal(f.t, []string{"n1/gpu-0 for 1", "n1/gpu-1 for 1"}, f.allocatedDevices())
	prepared := f.Cluster.PreparedDevices(f.t, "n1")
	for _, claim := range f.resourceClaims() {
		device := claim.Status.Allocation.Devices.Results[0].Device
		assert.Contains(f.t, prepared, fmt.Sprintf("%s_RESOURCE_CLAIM=%s", strings.ToUpper(strings.ReplaceAll(device, "-", "_")), claim.UID))
	}
	stop()
	f.eventLog.Await(id, events.Cancelled)
	f.awaitResourceClaims(0)
	assert.NotContains(f.t, f.Cluster.PreparedDevices(f.t, "n1"), "RESOURCE_CLAIM")
}
