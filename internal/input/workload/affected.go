package workload

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// AffectedByPod returns the workloads that a change to a Pod may affect.
func (r Reader) AffectedByPod(pod *corev1.Pod) []Key {
	key := KeyNamedBy(pod)
	if k := kindOfKey(key); k != nil && k.mayBeInComposite {
		if group := r.Objects.Object(key); group != nil && isInComposite(group) {
			return r.treeKeys(group)
		}
	}
	return []Key{r.Workload(pod)}
}

// AffectedByObject returns the workloads that a change to an object may affect. The object may have been deleted.
func (r Reader) AffectedByObject(o *unstructured.Unstructured) []Key {
	k := kindOfObject(o)
	switch {
	case k == nil:
		return nil
	case k.workloadNames != nil:
		var keys []Key
		for _, name := range k.workloadNames(o) {
			keys = append(keys, k.key(o.GetNamespace(), name))
		}
		return keys
	case k.hasChildGroups || isInComposite(o):
		return r.treeKeys(o)
	}

	key := KeyOfObject(o)
	var keys []Key
	if k.podLink != linkNone {
		keys = append(keys, key)
	}
	if ancestor := r.WorkloadFor(Parent(o)); !ancestor.IsZero() {
		keys = append(keys, ancestor)
	}
	for _, child := range r.children(key) {
		if r.childIsOwnGang(key, child) {
			keys = append(keys, KeyOfObject(child))
		}
	}
	if r.WorkloadFor(key).IsZero() { // each Pod is a workload of its own
		keys = append(keys, r.unboundPodKeys(o)...)
	}
	return keys
}

// unboundPodKeys returns the key of each unbound Pod of an object and of its descendants.
func (r Reader) unboundPodKeys(o *unstructured.Unstructured) []Key {
	var keys []Key
	for _, object := range r.subtree(o) {
		for _, pod := range r.podsOf(object) {
			if pod.Spec.NodeName == "" {
				keys = append(keys, podKind.key(pod.Namespace, pod.Name))
			}
		}
	}
	return keys
}
