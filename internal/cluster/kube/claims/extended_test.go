package claims_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/core/model"
)

const implicitGPU = resourcev1.ResourceDeviceClassPrefix + "gpu"

var oneGPU = model.Resources{model.GPU: 1}

// withExtendedGPUs has the class gpu stand for nvidia.com/gpu, and adds the node n3, which has a device plugin.
func withExtendedGPUs(t *testing.T) claims.Objects {
	cluster := newCluster(t)
	cluster.DeviceClasses.Get("", "gpu").Spec.ExtendedResourceName = new(model.GPU)
	cluster.Nodes = append(objects[corev1.Node](t, "n3 status: {allocatable: {nvidia.com/gpu: 8}}"), cluster.Nodes.All()...)
	return cluster
}

func asking(resource string, count int) string {
	return fmt.Sprintf("containers: [{name: main, resources: {requests: {%s: %d}}}]", resource, count)
}

func TestAGPUCountsOnceHoweverItIsAskedFor(t *testing.T) {
	cluster := withExtendedGPUs(t)
	reader := claims.NewReader(cluster)
	ways := map[string]model.Resources{
		"by claim":            resolve(t, reader, usingTemplate("any"))[0].Needs.Requests,
		"by its name":         resolve(t, reader, asking(model.GPU, 1))[0].Needs.Requests,
		"by the class's name": resolve(t, reader, asking(implicitGPU, 1))[0].Needs.Requests,
	}
	for way, requests := range ways {
		assert.EqualValues(t, 1, requests[model.GPU], "a queue's limit covers it %s", way)
		assert.EqualValues(t, 2, roomOn(t, cluster, "n2", requests, nil), way)
		assert.EqualValues(t, 1, roomOn(t, cluster, "n2", requests, nil, "a"), "%s, beside another scheduler's claim", way)
		assert.Empty(t, takenOn(t, cluster, "n2", requests, "a"), "a member that asked %s can be preempted", way)
		for other, booked := range ways {
			assert.EqualValues(t, 1, roomOn(t, cluster, "n2", requests, booked), "%s, beside one placed %s", way, other)
			assert.EqualValues(t, 1, roomOn(t, cluster, "n2", requests, booked, "a"), "%s, beside one bound %s", way, other)
		}
	}
	offers, _ := reader.Offers(cluster.Nodes.All())
	assert.NotContains(t, offers["n3"].Resources, model.GPU, "the device plugin's count stands")
	assert.Equal(t, map[string]string{model.DevicePrefix + "gpu": model.GPU}, offers["n1"].Aliases)
}

func TestTaintedDevicesAreNotCounted(t *testing.T) {
	for rule, want := range map[string][]int64{
		"taint: {effect: NoSchedule}":                                        {2, 2},
		"taint: {effect: NoSchedule}, deviceSelector: {}":                    {0, 0},
		"taint: {effect: None}, deviceSelector: {}":                          {2, 2},
		"taint: {effect: NoExecute}, deviceSelector: {driver: link}":         {2, 2},
		"taint: {effect: NoExecute}, deviceSelector: {pool: n1}":             {0, 2},
		"taint: {effect: NoSchedule}, deviceSelector: {pool: n2, device: a}": {2, 1},
	} {
		cluster := withExtendedGPUs(t)
		byClaim := resolve(t, claims.NewReader(cluster), usingTemplate("any"))[0].Needs.Requests
		cluster.TaintRules = objects[resourcev1.DeviceTaintRule](t, "rule spec: {"+rule+"}")
		for _, requests := range []model.Resources{oneGPU, byClaim} {
			assert.Equal(t, want, []int64{roomOn(t, cluster, "n1", requests, nil), roomOn(t, cluster, "n2", requests, nil)}, rule)
		}
	}
}

func TestAClaimMayTolerateATaint(t *testing.T) {
	cluster := withExtendedGPUs(t)
	cluster.TaintRules = objects[resourcev1.DeviceTaintRule](t, "rule spec: {taint: {key: hot, effect: NoSchedule}, deviceSelector: {}}")
	cluster.Templates = objects[resourcev1.ResourceClaimTemplate](t,
		"any spec: {"+oneDevice("gpu", "")+"}", "brave spec: {"+oneDevice("gpu", "tolerations: [{key: hot, operator: Exists}]")+"}")
	reader := claims.NewReader(cluster)
	assert.Contains(t, resolve(t, reader, usingTemplate("any"))[0].Needs.Awaited, "some are tainted")
	assert.EqualValues(t, 2, roomOn(t, cluster, "n1", resolve(t, reader, usingTemplate("brave"))[0].Needs.Requests, nil))
}

func TestDevicesThatCannotBeHad(t *testing.T) {
	cluster := withExtendedGPUs(t)
	awaited := func(spec string) string { return resolve(t, claims.NewReader(cluster), spec)[0].Needs.Awaited }
	assert.Contains(t, awaited(asking(implicitGPU+"s", 1)), "no DeviceClass stands for")
	assert.Contains(t, awaited(asking(implicitGPU, 33)), "at most 32 devices")
	assert.Contains(t, awaited(asking(resourcev1.ResourceDeviceClassPrefix+"link", 2)), "too few of its devices are free")

	cluster.Rights = fakeUse{missingRight: errors.New("no right")}
	assert.Contains(t, awaited(usingTemplate("any")), "no right")
	assert.Contains(t, awaited(asking(implicitGPU, 1)), "no right")
	assert.Zero(t, roomOn(t, cluster, "n1", oneGPU, nil))
}

func TestTheNewestClassHasASharedName(t *testing.T) {
	cluster := newCluster(t)
	class := func(name, year string) string {
		return name + " metadata: {creationTimestamp: '" + year + "-01-01T00:00:00Z'}, spec: {extendedResourceName: nvidia.com/gpu}"
	}
	cluster.DeviceClasses = objects[resourcev1.DeviceClass](t, class("a", "2020"), class("b", "2021"), class("c", "2021"))
	assert.Equal(t, "b", claims.NewReader(cluster).BackingClasses()[model.GPU])
}

func TestTheClaimForExtendedResources(t *testing.T) {
	cluster := withExtendedGPUs(t)
	backing := claims.NewReader(cluster).BackingClasses()
	container := func(name string, gpus int) string {
		return fmt.Sprintf("{name: %s, resources: {requests: {cpu: 1, nvidia.com/gpu: %d}}},", name, gpus)
	}
	sidecar := func(name string, gpus int) string { return "{restartPolicy: Always, " + container(name, gpus)[1:] }
	// A request is shown by its container's index, and then has its count.
	for _, test := range []struct{ init, main, requests, mappings string }{
		{"", container("a", 2) + container("b", 0) + container("c", 1), "0:2 2:1", "a:0 c:2"},
		{container("i", 1), container("a", 1) + container("b", 1), "1:1 2:1", "a:1 b:2 i:1"},
		{container("i", 3) + container("j", 4), container("a", 2), "1:2 2:2", "a:2 i:2 j:2 i:1 j:1"},
		{sidecar("s", 1) + container("i", 2), container("a", 1), "0:1 1:1 2:1", "s:0 a:2 i:2 i:1"},
	} {
		pod := objects[corev1.Pod](t, "p spec: {initContainers: ["+test.init+"], containers: ["+test.main+"]}")[0]
		assert.Nil(t, backing.ClaimFor(pod, cluster.Nodes.Get("", "n3")), "the device plugin serves it")
		extended := backing.ClaimFor(pod, cluster.Nodes.Get("", "n1"))
		require.NotNil(t, extended)
		index := strings.NewReplacer("container-", "", "-request-1", "").Replace
		var requests, mappings []string
		var devices int64
		for _, request := range extended.Claim.Spec.Devices.Requests {
			requests = append(requests, fmt.Sprint(index(request.Name), ":", request.Exactly.Count))
			devices += request.Exactly.Count
		}
		for _, mapping := range extended.Status.RequestMappings {
			mappings = append(mappings, mapping.ContainerName+":"+index(mapping.RequestName))
		}
		assert.Equal(t, strings.Fields(test.requests), requests)
		assert.Equal(t, strings.Fields(test.mappings), mappings)
		assert.Equal(t, model.NeedsOf(pod).Requests[model.GPU], devices, "it takes what was booked")
	}
}

func TestAPodThatWasToldOfAClaimKeepsToDevices(t *testing.T) {
	cluster := withExtendedGPUs(t)
	pod := objects[corev1.Pod](t, "p spec: {"+asking(model.GPU, 1)+"}, "+
		"status: {extendedResourceClaimStatus: {resourceClaimName: c, requestMappings: [{resourceName: nvidia.com/gpu}]}}")[0]
	role := model.Role{Needs: model.NeedsOf(pod)}
	claims.NewReader(cluster).Resolve([]claims.Member{{Pod: pod, Role: &role, Count: 1}})
	assert.Equal(t, model.Resources{model.GPU: 1, model.DevicePrefix + "gpu": 1}.String(), role.Needs.Requests.String())
}

func TestTheClaimOfAPodWithALongNameHasAValidName(t *testing.T) {
	for length := 220; length <= 251; length++ {
		pod := objects[corev1.Pod](t, strings.Repeat("a", length)+".b ")[0]
		assert.Empty(t, validation.IsDNS1123Subdomain(claims.ExtendedClaimName(pod)))
	}
}
