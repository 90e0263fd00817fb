package claims_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/core/model"
)

type cache[T metav1.Object] []T

func (c cache[T]) All() []T { return slices.Clone(c) }

func (c cache[T]) Get(_, name string) (none T) {
	if i := slices.IndexFunc(c, func(o T) bool { return o.GetName() == name }); i >= 0 {
		return c[i]
	}
	return none
}

// objects takes each as "NAME FIELDS".
func objects[T any, P interface {
	*T
	metav1.Object
}](t *testing.T, texts ...string) (list cache[P]) {
	for _, text := range texts {
		name, fields, _ := strings.Cut(text, " ")
		o := P(new(T))
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), o), text)
		o.SetName(name)
		o.SetUID(types.UID(fmt.Sprintf("%T %s", o, name)))
		list = append(list, o)
	}
	return list
}

func requests(class, fields string) string {
	return fmt.Sprintf("spec: {devices: {requests: [{name: r, exactly: {deviceClassName: %s, allocationMode: ExactCount, count: 1, %s}}]}}", class, fields)
}

const big = `selectors: [{cel: {expression: 'device.attributes["gpu"].big'}}]`

// newReader has a big and a small GPU on n1, two small ones on n2, and one link that both reach.
func newReader(t *testing.T) *claims.Reader {
	slice := func(name, driver, where, devices string) string {
		return fmt.Sprintf("%s spec: {driver: %s, %s, pool: {name: %[1]s, resourceSliceCount: 1}, devices: [%[4]s]}", name, driver, where, devices)
	}
	gpu := func(name string, big bool) string {
		return fmt.Sprintf("{name: %s, attributes: {big: {bool: %t}}},", name, big)
	}
	class := func(name string) string {
		return fmt.Sprintf(`%s spec: {selectors: [{cel: {expression: 'device.driver == "%[1]s"'}}]}`, name)
	}
	local := func(name, node string) string {
		return name + " spec: {storageClassName: local, capacity: {storage: 1Gi}, nodeAffinity: {required: {nodeSelectorTerms: " +
			"[{matchExpressions: [{key: host, operator: In, values: [" + node + "]}]}]}}}, status: {phase: Available}"
	}
	const waits = "volumeBindingMode: WaitForFirstConsumer, provisioner: "
	return claims.NewReader(claims.Objects{
		Nodes:         objects[corev1.Node](t, "n1 metadata: {labels: {host: n1}}", "n2 metadata: {labels: {host: n2}}"),
		DeviceClasses: objects[resourcev1.DeviceClass](t, class("gpu"), class("link")),
		Slices: objects[resourcev1.ResourceSlice](t, slice("n1", "gpu", "nodeName: n1", gpu("a", true)+gpu("b", false)),
			slice("n2", "gpu", "nodeName: n2", gpu("a", false)+gpu("b", false)), slice("fabric", "link", "allNodes: true", "{name: l}")),
		Templates: objects[resourcev1.ResourceClaimTemplate](t, "any spec: {"+requests("gpu", "")+"}", "big spec: {"+requests("gpu", big)+"}",
			"link spec: {"+requests("link", "")+"}", "typo spec: {"+requests("gpus", "")+"}", "broken spec: {"+requests("gpu", strings.Replace(big, ".big", ".huge", 1))+"}"),
		ResourceClaims: objects[resourcev1.ResourceClaim](t, "shared "+requests("gpu", "")),
		StorageClasses: objects[storagev1.StorageClass](t, "local "+waits+"kubernetes.io/no-provisioner",
			"disk "+waits+"csi, allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [east]}]}]"),
		Volumes: objects[corev1.PersistentVolume](t, local("v1", "n1"), local("v2", "n2"), local("v3", "n2"), "old metadata: {labels: {topology.kubernetes.io/zone: east__west}}"),
		VolumeClaims: objects[corev1.PersistentVolumeClaim](t, "l1 spec: {storageClassName: local}", "l2 spec: {storageClassName: local}", "l3 spec: {storageClassName: local}",
			"huge spec: {storageClassName: local, resources: {requests: {storage: 2Gi}}}", "disk spec: {storageClassName: disk}", "immediate ",
			"bound metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: old}"),
		PodGroup: func(*corev1.Pod) *schedulingv1beta1.PodGroup { return nil }, Covers: func(string) bool { return true },
	})
}

// resolve takes each member as the spec of its Pod.
func resolve(t *testing.T, r *claims.Reader, specs ...string) []model.Role {
	roles, members := make([]model.Role, len(specs)), []claims.Member{}
	for i, spec := range specs {
		pod := objects[corev1.Pod](t, fmt.Sprint("p", i, " spec: {", spec, "}"))[0]
		roles[i].Needs = model.NeedsOf(pod)
		members = append(members, claims.Member{Pod: pod, Role: &roles[i], Count: 1})
	}
	r.Resolve(members)
	return roles
}

func from(template string) string {
	return "resourceClaims: [{name: c, resourceClaimTemplateName: " + template + "}]"
}

func TestDevicesAreCounted(t *testing.T) {
	r := newReader(t)
	const gpus = model.DevicePrefix + "gpu"
	wantsAny, wantsBig := resolve(t, r, from("any"))[0].Needs.Requests, resolve(t, r, from("big"))[0].Needs.Requests
	capacity, _ := r.Capacity()
	// room is how many members placement would find room for.
	room := func(node string, requests, booked model.Resources, given ...string) int64 {
		var held []*resourcev1.ResourceClaim
		for _, device := range given {
			held = append(held, objects[resourcev1.ResourceClaim](t, "c status: {allocation: {devices: {results: [{driver: gpu, pool: "+node+", device: "+device+"}]}}}")...)
		}
		taken, most := r.Taken(held, func(string) bool { return true }, func(string) model.Resources { return booked })[node], int64(99)
		for name, amount := range requests {
			most = min(most, (capacity[node][name]-taken[name]-booked[name])/amount)
		}
		return most
	}
	assert.EqualValues(t, 1, wantsAny[gpus])
	assert.Equal(t, "1 "+gpus, wantsBig.String(), "a claim's own resource is not shown")
	assert.Equal(t, []int64{2, 1, 0}, []int64{room("n1", wantsAny, nil), room("n1", wantsBig, nil), room("n2", wantsBig, nil)})
	assert.EqualValues(t, 1, room("n2", wantsAny, nil, "a"), "another scheduler's claim takes room")
	assert.EqualValues(t, 1, room("n2", wantsAny, wantsAny, "a"), "a member's counts once")
	assert.EqualValues(t, 0, room("n1", wantsBig, wantsAny, "a"), "a member that would take any has the big one")
	assert.EqualValues(t, 1, room("n1", wantsBig, wantsAny, "b"))
}

func TestClaimsThatCannotBeMet(t *testing.T) {
	r := newReader(t)
	for template, want := range map[string]string{"typo": "there is no DeviceClass gpus", "broken": "no such key: huge", "absent": "ResourceClaimTemplate absent does not exist"} {
		assert.Contains(t, resolve(t, r, from(template))[0].Needs.Awaited, want)
	}
	roles := resolve(t, r, from("link"), from("link"))
	assert.Empty(t, roles[0].Needs.Awaited)
	assert.Contains(t, roles[1].Needs.Awaited, "too few of its devices are free", "both nodes reach the link, but there is only one")
}

func TestASharedClaimIsAskedForOnce(t *testing.T) {
	const shares = "resourceClaims: [{name: c, resourceClaimName: shared}]"
	roles := resolve(t, newReader(t), shares, shares)
	assert.Equal(t, []string{"1 " + model.DevicePrefix + "gpu", ""}, []string{roles[0].Needs.Requests.String(), roles[1].Needs.Requests.String()})
	require.Len(t, roles[0].Groups, 1)
	assert.Equal(t, corev1.LabelHostname, roles[0].Groups[0].Label)
	assert.Equal(t, roles[0].Groups, roles[1].Groups)
}

func TestVolumes(t *testing.T) {
	r := newReader(t)
	// Each member's line is the values that it is limited to, or what it awaits.
	for names, want := range map[string][]string{
		"bound":     {"east west"},
		"disk":      {"east"},
		"absent":    {"does not exist"},
		"immediate": {"is not bound"},
		"huge":      {"no free volume suits"},
		"l1 l2":     {"n1 n2 apart by host", "n1 n2 apart by host"},
		"l1 l1":     {"n1", "n1"},
		"l1 l2 l3":  {"n1", "n2", "n2"},
		"l1+l2 l3":  {"n2", "n1"},
		"l1+l2+l3":  {"no free volume suits"},
	} {
		var specs []string
		for name := range strings.FieldsSeq(names) {
			specs = append(specs, "volumes: [{persistentVolumeClaim: {claimName: "+strings.ReplaceAll(name, "+", "}}, {persistentVolumeClaim: {claimName: ")+"}}]")
		}
		for i, role := range resolve(t, r, specs...) {
			if role.Needs.Awaited != "" {
				assert.Contains(t, role.Needs.Awaited, want[i], names)
				continue
			}
			var words []string
			for _, term := range role.Needs.Access[0].NodeSelectorTerms {
				words = append(words, term.MatchExpressions[0].Values...)
			}
			for _, term := range role.Needs.AntiAffinity {
				words = append(words, "apart by "+term.TopologyKey)
			}
			assert.Equal(t, want[i], strings.Join(words, " "), names)
		}
	}
}
