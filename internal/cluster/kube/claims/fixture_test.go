package claims_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// fakeCache is a [claims.Cache] that ignores namespaces.
type fakeCache[T metav1.Object] []T

func (c fakeCache[T]) All() []T { return slices.Clone(c) }

func (c fakeCache[T]) Get(_, name string) (none T) {
	for _, object := range c {
		if object.GetName() == name {
			return object
		}
	}
	return none
}

// objectPointer is a pointer to the API type T.
type objectPointer[T any] interface {
	*T
	metav1.Object
}

// objects parses objects. Each text is a name, a space, and the object's fields in YAML.
func objects[T any, P objectPointer[T]](t *testing.T, texts ...string) fakeCache[P] {
	var list fakeCache[P]
	for _, text := range texts {
		name, fields, _ := strings.Cut(text, " ")
		object := P(new(T))
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), object), text)
		object.SetName(name)
		object.SetUID(types.UID(fmt.Sprintf("%T %s", object, name)))
		list = append(list, object)
	}
	return list
}

// oneDevice is the spec of a claim for one device of a class. fields are further fields of the request.
func oneDevice(class, fields string) string {
	const format = "spec: {devices: {requests: [{name: r, exactly: {deviceClassName: %s, allocationMode: ExactCount, count: 1, %s}}]}}"
	return fmt.Sprintf(format, class, fields)
}

// withAttribute selects the GPUs for which an attribute is true.
func withAttribute(name string) string {
	return `selectors: [{cel: {expression: 'device.attributes["gpu"].` + name + `'}}]`
}

func resourceSlice(name, driver, where, devices string) string {
	const format = "%s spec: {driver: %s, %s, pool: {name: %[1]s, resourceSliceCount: 1}, devices: [%[4]s]}"
	return fmt.Sprintf(format, name, driver, where, devices)
}

func bigGPU(name string) string   { return "{name: " + name + ", attributes: {big: {bool: true}}}," }
func smallGPU(name string) string { return "{name: " + name + ", attributes: {big: {bool: false}}}," }

// classOfDriver is a DeviceClass that has the name of a driver, and selects all of that driver's devices.
func classOfDriver(name string) string {
	return fmt.Sprintf(`%s spec: {selectors: [{cel: {expression: 'device.driver == "%[1]s"'}}]}`, name)
}

func localVolume(name, node string) string {
	return name + " spec: {storageClassName: local, capacity: {storage: 1Gi}, nodeAffinity: {required: {nodeSelectorTerms: " +
		"[{matchExpressions: [{key: host, operator: In, values: [" + node + "]}]}]}}}, status: {phase: Available}"
}

func twoNodes(t *testing.T) claims.Cache[*corev1.Node] {
	return objects[corev1.Node](t, "n1 metadata: {labels: {host: n1}}", "n2 metadata: {labels: {host: n2}}")
}

// fakeUse is the [claims.Indexes] and [claims.Rights] of a cluster that has those bound Pods.
type fakeUse struct {
	pods           []*corev1.Pod
	attachments    []*storagev1.VolumeAttachment
	limitedDrivers []string
	missingRight   error
}

func (fakeUse) NodeHeldBy(pod *corev1.Pod) string  { return pod.Spec.NodeName }
func (fakeUse) MemberJustLeft(_, _, _ string) bool { return false }
func (u fakeUse) LimitedDrivers() []string         { return u.limitedDrivers }
func (u fakeUse) CheckDeviceRights() error         { return u.missingRight }
func (u fakeUse) CheckVolumeRights() error         { return u.missingRight }

func (u fakeUse) PodsHoldingNode(node string) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(u.pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node })
}

func (u fakeUse) PodsHoldingVolumeClaim(_, name string) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(u.pods), func(pod *corev1.Pod) bool { return !slices.Contains(inspect.VolumeClaimNames(pod), name) })
}

func (u fakeUse) AttachmentsOnNode(node string) []*storagev1.VolumeAttachment {
	return slices.DeleteFunc(slices.Clone(u.attachments), func(a *storagev1.VolumeAttachment) bool { return a.Spec.NodeName != node })
}

const delayedBinding = "volumeBindingMode: WaitForFirstConsumer"

func newReader(t *testing.T) *claims.Reader { return claims.NewReader(newCluster(t)) }

// newCluster has two nodes. n1 has a big GPU, a small GPU and one local volume.
// n2 has two small GPUs and two local volumes. Both nodes can use the cluster's only link.
func newCluster(t *testing.T) claims.Objects {
	return claims.Objects{
		TaintRules:        objects[resourcev1.DeviceTaintRule](t),
		CSINodes:          objects[storagev1.CSINode](t),
		CSIDrivers:        objects[storagev1.CSIDriver](t),
		StorageCapacities: objects[storagev1.CSIStorageCapacity](t),
		Indexes:           fakeUse{},
		Rights:            fakeUse{},
		Nodes:             twoNodes(t),
		DeviceClasses:     objects[resourcev1.DeviceClass](t, classOfDriver("gpu"), classOfDriver("link")),
		Slices: objects[resourcev1.ResourceSlice](t,
			resourceSlice("n1", "gpu", "nodeName: n1", bigGPU("a")+smallGPU("b")),
			resourceSlice("n2", "gpu", "nodeName: n2", smallGPU("a")+smallGPU("b")),
			resourceSlice("fabric", "link", "allNodes: true", "{name: l}")),
		Templates: objects[resourcev1.ResourceClaimTemplate](t,
			"any spec: {"+oneDevice("gpu", "")+"}",
			"big spec: {"+oneDevice("gpu", withAttribute("big"))+"}",
			"link spec: {"+oneDevice("link", "")+"}",
			"typo spec: {"+oneDevice("gpus", "")+"}",
			"broken spec: {"+oneDevice("gpu", withAttribute("huge"))+"}"),
		ResourceClaims: objects[resourcev1.ResourceClaim](t, "shared "+oneDevice("gpu", "")),
		StorageClasses: objects[storagev1.StorageClass](t,
			"local "+delayedBinding+", provisioner: kubernetes.io/no-provisioner",
			"disk "+delayedBinding+", provisioner: csi, allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [east]}]}]"),
		Volumes: objects[corev1.PersistentVolume](t,
			localVolume("v1", "n1"), localVolume("v2", "n2"), localVolume("v3", "n2"),
			"old metadata: {labels: {topology.kubernetes.io/zone: east__west}}"),
		VolumeClaims: objects[corev1.PersistentVolumeClaim](t,
			"l1 spec: {storageClassName: local}",
			"l2 spec: {storageClassName: local}",
			"l3 spec: {storageClassName: local}",
			"huge spec: {storageClassName: local, resources: {requests: {storage: 2Gi}}}",
			"disk spec: {storageClassName: disk}",
			"immediate ",
			"bound metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: old}"),
		PodGroup: func(*corev1.Pod) *schedulingv1beta1.PodGroup { return nil },
		Covers:   func(string) bool { return true },
	}
}

// resolve resolves a gang that has one member for each Pod spec, and returns the members' roles.
func resolve(t *testing.T, reader *claims.Reader, specs ...string) []model.Role {
	roles := make([]model.Role, len(specs))
	var members []claims.Member
	for i, spec := range specs {
		pod := objects[corev1.Pod](t, fmt.Sprint("p", i, " spec: {", spec, "}"))[0]
		roles[i].Needs = model.NeedsOf(pod)
		members = append(members, claims.Member{Pod: pod, Role: &roles[i], Count: 1})
	}
	reader.Resolve(members)
	return roles
}

// roomOn is how many members with those requests fit on a node, beside what is booked and the GPUs that are allocated.
func roomOn(t *testing.T, cluster claims.Objects, node string, requests, booked model.Resources, allocated ...string) int64 {
	offers, _ := claims.NewReader(cluster).Offers(cluster.Nodes.All())
	taken := takenOn(t, cluster, node, booked, allocated...)
	most := int64(99)
	for name, amount := range requests {
		most = min(most, (offers[node].Resources[name]-taken[name]-booked[name])/amount)
	}
	return most
}

func takenOn(t *testing.T, cluster claims.Objects, node string, booked model.Resources, allocated ...string) model.Resources {
	var held []*resourcev1.ResourceClaim
	for _, device := range allocated {
		held = append(held, objects[resourcev1.ResourceClaim](t, "c status: {allocation: {devices: {results: [{driver: gpu, pool: "+node+", device: "+device+"}]}}}")...)
	}
	reader := claims.NewReader(cluster)
	everyNode, bookedOn := func(string) bool { return true }, func(string) model.Resources { return booked }
	taken := model.Resources{}
	taken.Add(reader.Taken(held, everyNode, bookedOn)[node], 1)
	taken.Add(reader.Attached(everyNode, bookedOn)[node], 1)
	return taken
}

// usingTemplate is the spec of a Pod that has one resource claim from a template.
func usingTemplate(template string) string {
	return "resourceClaims: [{name: c, resourceClaimTemplateName: " + template + "}]"
}

// usingVolumes is the spec of a Pod that has those volume claims.
func usingVolumes(names ...string) string {
	var volumes []string
	for _, name := range names {
		volumes = append(volumes, "{persistentVolumeClaim: {claimName: "+name+"}}")
	}
	return "volumes: [" + strings.Join(volumes, ", ") + "]"
}
