package workload

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// parentComposite returns the key of the CompositePodGroup that a group names as its parent, or the zero key.
func parentComposite(o *unstructured.Unstructured) Key {
	name, _, _ := unstructured.NestedString(o.Object, "spec", "parentCompositePodGroupName")
	if name == "" {
		return Key{}
	}
	if k := kindOfObject(o); k == nil || !k.mayBeInComposite {
		return Key{}
	}
	return Key{APIVersion: compositeAPIVersion, Kind: compositeKindName, Namespace: o.GetNamespace(), Name: name}
}

func isInComposite(o *unstructured.Unstructured) bool { return !parentComposite(o).IsZero() }

// compositesEnabled is also true without a Kubernetes cluster, which is the case when files are linted with none configured.
func (r Reader) compositesEnabled() bool {
	return r.Cluster.Kubernetes == nil || r.Cluster.Kubernetes.CompositePodGroups
}

// ancestors returns the composites above a group, with the root first. If a parent does not exist, or the
// groups nest too deep, missing is the key of the parent at which the walk stopped.
func (r Reader) ancestors(o *unstructured.Unstructured) (composites []*unstructured.Unstructured, missing Key) {
	for key := parentComposite(o); !key.IsZero(); key = parentComposite(composites[0]) {
		parent := r.Objects.Object(key)
		if parent == nil || len(composites) == maxDepth-1 {
			return composites, key
		}
		composites = slices.Insert(composites, 0, parent)
	}
	return composites, Key{}
}

// workloadInTree returns the key of the workload whose gang has the Pods of a group that is in a composite.
// If a Pod of the group is bound, that is the workload for which the Pod was bound. Otherwise it is
// the highest composite that has not started its minimum yet, or else the group itself.
func (r Reader) workloadInTree(group *unstructured.Unstructured) Key {
	composites, missing := r.ancestors(group)
	if !r.compositesEnabled() || !missing.IsZero() {
		return KeyOfObject(group) // the group's own reading says why it waits
	}
	hasGang := r.awaitsMinimum
	if pod := r.anyBoundPod(group); pod != nil {
		boundFor := r.Objects.BoundFor(pod)
		hasGang = func(composite *unstructured.Unstructured) bool { return string(composite.GetUID()) == boundFor }
	}
	if i := slices.IndexFunc(composites, hasGang); i >= 0 {
		return KeyOfObject(composites[i])
	}
	return KeyOfObject(group)
}

// awaitsMinimum reports whether fewer of a composite's children have started than it needs. A composite with the basic
// policy needs one child if it has a constraint that the later children must follow, and otherwise needs none.
func (r Reader) awaitsMinimum(composite *unstructured.Unstructured) bool {
	if nativeGroupAsksForNoGang(composite) {
		return false
	}
	var started int64
	for _, child := range r.Objects.Children(KeyOfObject(composite)) {
		if r.hasStarted(child) {
			started++
		}
	}
	minGroups, _, _ := unstructured.NestedInt64(composite.Object, "spec", "schedulingPolicy", "gang", "minGroupCount")
	return started < max(minGroups, 1)
}

// hasStarted reports whether a group counts towards its parent's minimum. A composite does so only once it has its own.
func (r Reader) hasStarted(group *unstructured.Unstructured) bool {
	if kindOfObject(group).hasChildGroups && r.awaitsMinimum(group) {
		return false
	}
	return r.anyBoundPod(group) != nil
}

// anyBoundPod returns a Pod of a group, or of its descendants, that has a node and is live or has finished its work.
// It returns nil if there is none, and always picks the same Pod from the same objects.
func (r Reader) anyBoundPod(group *unstructured.Unstructured) *corev1.Pod {
	for _, object := range r.subtree(group) {
		bound := filterPods(r.podsOf(object), func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName != "" && (isLive(pod) || hasFinishedItsWork(pod))
		})
		if len(bound) > 0 {
			return firstByName(bound)
		}
	}
	return nil
}

// treeKeys returns the keys of all the groups in a group's tree. A change to any of them can move Pods between their gangs.
func (r Reader) treeKeys(group *unstructured.Unstructured) []Key {
	composites, missing := r.ancestors(group)
	root := KeyOfObject(group)
	if len(composites) > 0 {
		root = KeyOfObject(composites[0])
	}
	keys := []Key{KeyOfObject(group), root}
	if !missing.IsZero() {
		keys = append(keys, missing)
	}
	for _, descendant := range r.descendants(root, anyUID, maxDepth) {
		keys = append(keys, KeyOfObject(descendant))
	}
	return keys
}

// readAncestors checks the composites above the workload's group, and returns the group's place among them.
// If some of their Pods are bound already, it keeps this gang within the topology domains that those Pods are in.
func (b *builder) readAncestors() (place placeInComposite) {
	const path = "spec.parentCompositePodGroupName"
	composites, missing := b.ancestors(b.object)
	switch {
	case isInComposite(b.object) && !b.compositesEnabled():
		b.addObstacle(Finding{Code: Unsupported, Path: path},
			"it is part of a CompositePodGroup, which is alpha; set compositePodGroups: true for cluster %s", b.Cluster.Name)
	case !missing.IsZero() && len(composites) == maxDepth-1:
		b.addObstacle(Finding{Code: NeverComplete, Path: path},
			"its groups nest more than %d deep, or in a circle; use fewer levels", maxDepth)
	case !missing.IsZero():
		b.addObstacle(Finding{Code: MembersMissing, Path: path},
			"CompositePodGroup %s/%s does not exist; create it", missing.Namespace, missing.Name)
	}
	b.policy.fixedDomains = b.domainsInUse(composites)
	for _, composite := range composites {
		place = b.enterGroup(place, composite)
	}
	return place
}

// placeInComposite is what a group has from the composites above it.
type placeInComposite struct {
	// root is the UID of the topmost composite.
	root string
	// topology has the constraints of the group and of its ancestors below the gang's root.
	topology []model.Group
	// preemptedWith is the UID of the highest composite whose disruption mode is all, or "".
	preemptedWith string
}

// enterGroup applies a group's disruption mode to the gang, and to the place of what is under the group.
func (b *builder) enterGroup(place placeInComposite, o *unstructured.Unstructured) placeInComposite {
	place.root = cmp.Or(place.root, string(o.GetUID()))
	group, _ := convert[nativeGroup](o) // the group's own reading reports the error
	if group.Spec.Disruption.All == nil {
		return place
	}
	b.Roster.Spec.PreemptedWhole = true
	if place.preemptedWith == "" && kindOfObject(o).hasChildGroups {
		place.preemptedWith = string(o.GetUID())
	}
	return place
}

// domainsInUse maps the topology key of each composite that has a bound Pod to the value of that label on the Pod's node.
func (r Reader) domainsInUse(composites []*unstructured.Unstructured) map[string]string {
	domains := map[string]string{}
	for _, object := range composites {
		composite, err := convert[nativeGroup](object)
		if err != nil {
			continue
		}
		key := composite.Spec.topologyKey()
		if key == "" {
			continue
		}
		pod := r.anyBoundPod(object)
		if pod == nil {
			continue
		}
		if node := r.Objects.Node(pod.Spec.NodeName); node != nil {
			domains[key] = node.Labels[key]
		}
	}
	return domains
}
