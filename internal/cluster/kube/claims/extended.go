package claims

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// BackingClasses maps each extended resource that devices can stand for to the name of their DeviceClass.
type BackingClasses map[string]string

// BackingClasses has each class's implicit name, and its extendedResourceName.
func (r *Reader) BackingClasses() BackingClasses {
	return backingClassesAmong(r.objects.DeviceClasses.All())
}

// backingClassesAmong gives a name that several classes have to the newest, and then to the first by name, as Kubernetes does.
func backingClassesAmong(classes []*resourcev1.DeviceClass) BackingClasses {
	winnerLast := slices.SortedFunc(slices.Values(classes), func(a, b *resourcev1.DeviceClass) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
	backing := BackingClasses{}
	for _, class := range winnerLast {
		backing[resourcev1.ResourceDeviceClassPrefix+class.Name] = class.Name
		if name := class.Spec.ExtendedResourceName; name != nil {
			backing[*name] = class.Name
		}
	}
	return backing
}

func isImplicit(resource string) bool {
	return strings.HasPrefix(resource, resourcev1.ResourceDeviceClassPrefix)
}

// hasDevicePlugin reports whether a node itself reports an extended resource. One whose plugin has been removed reports 0.
func hasDevicePlugin(node *corev1.Node, resource string) bool {
	amount := node.Status.Allocatable[corev1.ResourceName(resource)]
	return amount.Sign() > 0
}

// BackAny reports whether some of the requests are for a resource that devices can stand for.
func (b BackingClasses) BackAny(requests model.Resources) bool {
	for resource := range requests {
		if b[resource] != "" {
			return true
		}
	}
	return false
}

// BackOn reports whether a Pod on that node gets a resource through a claim.
func (b BackingClasses) BackOn(node *corev1.Node, resource string) bool {
	return b[resource] != "" && !hasDevicePlugin(node, resource)
}

// resourcesOnlyByClaim returns those of a member's extended resources that no device plugin can give it, in order.
func resourcesOnlyByClaim(m Member) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.Role.Needs.Requests)), func(resource string) bool {
		return !isImplicit(resource) && !inspect.GetsByClaim(m.Pod, resource)
	})
}

// collectExtendedClaims takes those resources out of the members' requests, and returns claims that stand for them.
// Any other extended resource stays as it is, since the nodes offer it whichever way they have it.
func (r *Reader) collectExtendedClaims(members []Member) []*pendingClaim {
	backing := r.BackingClasses()
	var pending []*pendingClaim
	for _, m := range members {
		for _, resource := range resourcesOnlyByClaim(m) {
			count := m.Role.Needs.Requests[resource]
			switch {
			case backing[resource] == "":
				m.waitFor("no DeviceClass stands for %s; see kubectl get deviceclasses", resource)
			case count > resourcev1.AllocationResultsMaxSize:
				m.waitFor("it asks for %d %s, and a resource claim can have at most %d devices", count, resource, resourcev1.AllocationResultsMaxSize)
			default:
				m.request(model.Resources{resource: count}, -1)
				spec := oneDeviceSpec(backing[resource])
				claim := &pendingClaim{spec: spec, description: "its request for " + resource, users: []Member{m}, perPod: true, copies: int(count)}
				pending = append(pending, claim)
			}
		}
	}
	return pending
}

// ExtendedClaim is the resource claim that a scheduler makes for a Pod's extended resources.
type ExtendedClaim struct {
	// Claim has yet to be created.
	Claim *resourcev1.ResourceClaim
	// Status is for the Pod. It tells the kubelet which containers get which of the claim's devices.
	Status *corev1.PodExtendedResourceClaimStatus
}

// ExtendedClaimName depends only on the Pod, so that a start which is repeated, or undone by a successor, finds the same claim.
func ExtendedClaimName(pod *corev1.Pod) string {
	suffix := "-extended-resources-" + digest(pod.UID)[:8]
	prefix := pod.Name[:min(len(pod.Name), validation.DNS1123SubdomainMaxLength-len(suffix))]
	return strings.TrimRight(prefix, ".") + suffix
}

// ClaimFor returns the claim that a Pod needs on a node, or nil if it needs none.
func (b BackingClasses) ClaimFor(pod *corev1.Pod, node *corev1.Node) *ExtendedClaim {
	builder := extendedClaimBuilder{pod: pod, containers: slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)}
	for _, resource := range slices.Sorted(maps.Keys(model.ResourcesOf(model.Requests(&pod.Spec)))) {
		if b.BackOn(node, resource) || inspect.GetsByClaim(pod, resource) {
			builder.addResource(resource, b[resource])
		}
	}
	if len(builder.requests) == 0 {
		return nil
	}
	slices.SortFunc(builder.requests, func(a, b resourcev1.DeviceRequest) int { return cmp.Compare(a.Name, b.Name) })
	claim := &resourcev1.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       pod.Namespace,
			Name:            ExtendedClaimName(pod),
			Annotations:     map[string]string{resourcev1.ExtendedResourceClaimAnnotation: "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}},
		},
		Spec: resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: builder.requests}},
	}
	status := &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: claim.Name, RequestMappings: builder.mappings}
	return &ExtendedClaim{Claim: claim, Status: status}
}

// extendedClaimBuilder makes the requests that kube-scheduler would, under the same names.
type extendedClaimBuilder struct {
	pod *corev1.Pod
	// containers has the init containers first. The methods know a container by its index here.
	containers []corev1.Container
	requests   []resourcev1.DeviceRequest
	mappings   []corev1.ContainerExtendedResourceRequest
}

// addResource asks for no more devices than the Pod's requests add up to. Each main container and sidecar has devices of its own.
// An init container borrows those of the containers that start after it, and the init containers share one request for any more.
func (b *extendedClaimBuilder) addResource(resource, class string) {
	var lasting, passing []int
	for i := range b.containers {
		switch {
		case b.amount(i, resource) == 0:
		case b.endsBeforeTheNext(i):
			passing = append(passing, i)
		default:
			lasting = append(lasting, i)
			b.requests = append(b.requests, deviceRequest(b.requestName(i, resource), class, b.amount(i, resource)))
			b.give(i, resource, b.requestName(i, resource))
		}
	}
	var short []int
	shared := deviceRequest("", class, 0)
	for _, i := range passing {
		missing := b.borrow(i, resource, lasting)
		if missing > 0 {
			short = append(short, i)
		}
		if missing > shared.Exactly.Count {
			shared = deviceRequest(b.requestName(i, resource), class, missing)
		}
	}
	if len(short) > 0 {
		b.requests = append(b.requests, shared)
	}
	for _, i := range short {
		b.give(i, resource, shared.Name)
	}
}

// borrow gives a container the devices of later lenders until it has enough. It returns how many more it needs.
func (b *extendedClaimBuilder) borrow(container int, resource string, lenders []int) (missing int64) {
	missing = b.amount(container, resource)
	for _, lender := range lenders {
		if lender > container && missing > 0 {
			b.give(container, resource, b.requestName(lender, resource))
			missing -= b.amount(lender, resource)
		}
	}
	return missing
}

func (b *extendedClaimBuilder) give(container int, resource, request string) {
	mapping := corev1.ContainerExtendedResourceRequest{ContainerName: b.containers[container].Name, ResourceName: resource, RequestName: request}
	b.mappings = append(b.mappings, mapping)
}

func (b *extendedClaimBuilder) amount(container int, resource string) int64 {
	amount := b.containers[container].Resources.Requests[corev1.ResourceName(resource)]
	return amount.Value()
}

func (b *extendedClaimBuilder) endsBeforeTheNext(container int) bool {
	return container < len(b.pod.Spec.InitContainers) && !model.IsSidecar(b.containers[container])
}

func (b *extendedClaimBuilder) requestName(container int, resource string) string {
	names := slices.Sorted(maps.Keys(b.containers[container].Resources.Requests))
	return fmt.Sprintf("container-%d-request-%d", container, slices.Index(names, corev1.ResourceName(resource)))
}
