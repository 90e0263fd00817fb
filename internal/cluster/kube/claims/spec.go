package claims

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// maxSpecs bounds the distinct claim specs that are counted, because each costs a pass over the nodes.
const maxSpecs = 256

// claimSpec stands for all the resource claims and templates that have the same requests and constraints.
type claimSpec struct {
	// resource is the name under which placement counts such claims.
	resource string
	// example is one such claim, with no status, to give to the allocator.
	example *resourcev1.ResourceClaim
}

func (r *Reader) specOfClaim(claim *resourcev1.ResourceClaim) *claimSpec {
	return r.specOf(claim, &claim.Spec)
}

func (r *Reader) specOfTemplate(template *resourcev1.ResourceClaimTemplate) *claimSpec {
	return r.specOf(template, &template.Spec.Spec)
}

// specOf memoizes by UID, because the spec of a claim or a template never changes.
func (r *Reader) specOf(owner metav1.Object, spec *resourcev1.ResourceClaimSpec) *claimSpec {
	return memoize(r.memo, "spec "+string(owner.GetUID()), func() *claimSpec {
		return newClaimSpec(metav1.ObjectMeta{Namespace: owner.GetNamespace(), Name: owner.GetName()}, spec)
	})
}

func newClaimSpec(metadata metav1.ObjectMeta, spec *resourcev1.ResourceClaimSpec) *claimSpec {
	return &claimSpec{
		resource: model.ClaimCapacityPrefix + digest(spec.Devices.Requests, spec.Devices.Constraints),
		example:  &resourcev1.ResourceClaim{ObjectMeta: metadata, Spec: *spec},
	}
}

func oneDeviceSpec(class string) *claimSpec {
	var spec resourcev1.ResourceClaimSpec
	spec.Devices.Requests = []resourcev1.DeviceRequest{deviceRequest("device", class, 1)}
	return newClaimSpec(metav1.ObjectMeta{Name: class}, &spec)
}

func deviceRequest(name, class string, count int64) resourcev1.DeviceRequest {
	exactly := &resourcev1.ExactDeviceRequest{DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: count}
	return resourcev1.DeviceRequest{Name: name, Exactly: exactly}
}

// Resource is the name of the resource under which placement counts a claim. It is "" for a claim whose spec is not counted.
func (r *Reader) Resource(claim *resourcev1.ResourceClaim) string {
	if !r.mayBeAskedFor(claim) {
		return ""
	}
	return r.specOfClaim(claim).resource
}

// mayBeAskedFor reports whether a waiting Pod may name the claim. The claim for a Pod's extended resources is made after its placement.
func (r *Reader) mayBeAskedFor(claim *resourcev1.ResourceClaim) bool {
	return r.objects.Covers(claim.Namespace) && claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] != "true"
}

// countedSpecs returns the specs of the claims and templates in Muster's namespaces, by resource.
// If there are more than maxSpecs, it returns the oldest. It adds the spec for one device of each class.
func (r *Reader) countedSpecs(classes deviceClasses) map[string]*claimSpec {
	specs := map[string]*claimSpec{}
	createdAt := map[string]int64{}
	add := func(spec *claimSpec, created metav1.Time) {
		if specs[spec.resource] == nil || created.Unix() < createdAt[spec.resource] {
			specs[spec.resource] = spec
			createdAt[spec.resource] = created.Unix()
		}
	}
	for _, template := range r.objects.Templates.All() {
		if r.objects.Covers(template.Namespace) {
			add(r.specOfTemplate(template), template.CreationTimestamp)
		}
	}
	for _, claim := range r.objects.ResourceClaims.All() {
		if r.mayBeAskedFor(claim) {
			add(r.specOfClaim(claim), claim.CreationTimestamp)
		}
	}
	oldestFirst := slices.SortedFunc(maps.Keys(specs), func(a, b string) int {
		return cmp.Or(cmp.Compare(createdAt[a], createdAt[b]), cmp.Compare(a, b))
	})
	for _, resource := range oldestFirst[min(len(oldestFirst), maxSpecs):] {
		delete(specs, resource)
	}
	for _, class := range classes {
		specs[class.oneDevice.resource] = class.oneDevice
	}
	return specs
}

// classNames returns every DeviceClass from which such a claim may get devices.
func (s *claimSpec) classNames() []string {
	var names []string
	for _, request := range s.example.Spec.Devices.Requests {
		if request.Exactly != nil {
			names = append(names, request.Exactly.DeviceClassName)
		}
		for _, option := range request.FirstAvailable {
			names = append(names, option.DeviceClassName)
		}
	}
	return names
}

// certainDevices counts the devices that such a claim is sure to take.
// If the claim takes others too, [Reader.Taken] reports them once they are allocated.
func (s *claimSpec) certainDevices(classes deviceClasses) model.Resources {
	counts := model.Resources{}
	for _, request := range s.example.Spec.Devices.Requests {
		exact := request.Exactly
		if exact == nil || classes[exact.DeviceClassName] == nil {
			continue
		}
		for _, resource := range classes[exact.DeviceClassName].certainResources(exact) {
			counts[resource] += max(exact.Count, 1)
		}
	}
	return counts
}

// mayUseRemote reports whether such a claim may get remote devices.
func (s *claimSpec) mayUseRemote(classes deviceClasses) bool {
	return slices.ContainsFunc(s.classNames(), func(name string) bool { return classes[name] != nil && classes[name].hasRemote })
}

// sharingLabel is the node label whose value must be the same for all the Pods that share one such claim, or "".
func (s *claimSpec) sharingLabel(classes deviceClasses) string {
	label := ""
	for _, name := range s.classNames() {
		class := classes[name]
		if class == nil {
			continue
		}
		if len(class.localDevices) > 0 {
			return corev1.LabelHostname
		}
		label = cmp.Or(label, class.remoteTopologyKey)
	}
	return label
}
