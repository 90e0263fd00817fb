package claims

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/core/model"
)

const (
	// maxAsks bounds the distinct claims that are counted, since each costs a pass over the nodes.
	maxAsks = 256
	// maxCopies is more claims than a node has Pods for.
	maxCopies = 256
)

// ask is what all resource claims with the same requests and constraints have in common.
type ask struct {
	// resource is its name to placement.
	resource string
	claim    *resourcev1.ResourceClaim
}

// askOf takes a claim or a template, whose spec never changes.
func (r *Reader) askOf(of metav1.Object, spec *resourcev1.ResourceClaimSpec) *ask {
	return remember(r, "ask "+string(of.GetUID()), func() *ask {
		return &ask{model.ClaimCapacityPrefix + digest(spec.Devices.Requests, spec.Devices.Constraints), &resourcev1.ResourceClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: of.GetNamespace(), Name: of.GetName()}, Spec: *spec,
		}}
	})
}

// Resource is the name of the resource that stands for a claim.
func (r *Reader) Resource(claim *resourcev1.ResourceClaim) string {
	return r.askOf(claim, &claim.Spec).resource
}

// asks are those of the cluster's templates and claims, by resource. Beyond the limit it keeps the oldest.
func (r *Reader) asks() map[string]*ask {
	asks, since := map[string]*ask{}, map[string]int64{}
	note := func(of metav1.Object, spec *resourcev1.ResourceClaimSpec) {
		if !r.Covers(of.GetNamespace()) {
			return
		}
		a, made := r.askOf(of, spec), of.GetCreationTimestamp().Unix()
		if asks[a.resource] == nil || made < since[a.resource] {
			asks[a.resource], since[a.resource] = a, made
		}
	}
	for _, template := range r.Templates.All() {
		note(template, &template.Spec.Spec)
	}
	for _, claim := range r.ResourceClaims.All() {
		note(claim, &claim.Spec)
	}
	oldest := slices.SortedFunc(maps.Keys(asks), func(a, b string) int { return cmp.Or(cmp.Compare(since[a], since[b]), cmp.Compare(a, b)) })
	for _, name := range oldest[min(len(oldest), maxAsks):] {
		delete(asks, name)
	}
	return asks
}

// classes are all that it may draw on.
func (a *ask) classes() (names []string) {
	for _, request := range a.claim.Spec.Devices.Requests {
		if request.Exactly != nil {
			names = append(names, request.Exactly.DeviceClassName)
		}
		for _, option := range request.FirstAvailable {
			names = append(names, option.DeviceClassName)
		}
	}
	return names
}

// counts are the devices that it is sure to take. Whatever else it turns out to, [Reader.Taken] reports.
func (s *stock) counts(a *ask) model.Resources {
	counts := model.Resources{}
	for _, request := range a.claim.Spec.Devices.Requests {
		if e := request.Exactly; e != nil && !ptr.Deref(e.AdminAccess, false) && s.classes[e.DeviceClassName] != nil && s.classes[e.DeviceClassName].counted() {
			counts[model.DevicePrefix+e.DeviceClassName] += max(e.Count, 1)
		}
	}
	return counts
}

// isRemote reports whether it may take devices that several nodes reach, which no node's count can say.
func (s *stock) isRemote(a *ask) bool {
	return slices.ContainsFunc(a.classes(), func(name string) bool { return s.classes[name] != nil && s.classes[name].remote })
}

// scope is the label that the Pods which share a claim must share too, or "".
func (s *stock) scope(a *ask) (label string) {
	for _, name := range a.classes() {
		if c := s.classes[name]; c != nil && len(c.devices) > 0 {
			return corev1.LabelHostname
		} else if c != nil {
			label = cmp.Or(label, c.scope)
		}
	}
	return label
}

// room is how many claims a node can meet, and the error if that is why it can meet no more.
type room struct {
	copies int64
	err    error
}

// room counts beside the devices that are taken. For remote devices it says only whether the node reaches any.
func (r *Reader) room(s *stock, a *ask, node *corev1.Node, taken []resourcev1.DeviceRequestAllocationResult) room {
	return remember(r, "room "+a.resource+s.view(node)+digest(taken), func() (room room) {
		l := r.ledger(s)
		for l.add(taken...); room.copies < maxCopies; room.copies++ {
			var allocations []resourcev1.AllocationResult
			allocations, room.err = l.Allocate(node, a.claim)
			if allocations == nil {
				break
			} else if s.isRemote(a) || !slices.ContainsFunc(allocations[0].Devices.Results, takes) {
				room.copies = maxCopies - 1
			}
		}
		return room
	})
}
