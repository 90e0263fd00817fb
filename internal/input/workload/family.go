package workload

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// maxDepth is the most levels of groups that Kubernetes allows. It also ends a walk round a cycle.
const maxDepth = 4

// Parent is the key of the object that this one is part of, or the zero key.
func Parent(o *unstructured.Unstructured) Key {
	k := kindOfObject(o)
	if name := parentGroup(o); name != "" && strings.HasPrefix(o.GetAPIVersion(), "scheduling.k8s.io/") {
		return Key{compositeVersion, composite, o.GetNamespace(), name}
	} else if k == nil || k.partOf == nil {
		return Key{}
	}
	owner := controller(o)
	if whole := kindOf(owner.APIVersion, owner.Kind); whole != nil && slices.Contains(k.partOf, whole.name) {
		return whole.key(o.GetNamespace(), owner.Name)
	}
	return Key{}
}

func controller(o metav1.Object) metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		return *owner
	}
	return metav1.OwnerReference{}
}

// Workload is the key of the workload that a Pod belongs to.
func (r Reader) Workload(pod *corev1.Pod) Key {
	return cmp.Or(r.Taker(Of(pod)), podKind.key(pod.Namespace, pod.Name))
}

// Taker is the workload of the Pods that name a key. It is the zero key if each is a gang of one.
func (r Reader) Taker(key Key) Key {
	k := kindOf(key.APIVersion, key.Kind)
	if k == nil || k.partOf == nil && k.name != composite {
		return key
	}
	o := k.object(r.Objects, key)
	if o == nil {
		return key
	}
	switch parent := Parent(o); {
	case parent.Kind == composite:
		return r.takerInTree(o)
	case parent != Key{} && !r.disowns(parent, o):
		return r.Taker(parent)
	case k.loose != nil && k.loose(o):
		return Key{}
	}
	return key
}

func (r Reader) disowns(key Key, part *unstructured.Unstructured) bool {
	k := kindOf(key.APIVersion, key.Kind)
	if k.disowns == nil {
		return false
	}
	whole := r.Objects.Object(key)
	return whole != nil && k.disowns(whole, part)
}

// partsOf are an object's, in the order of their names.
func (r Reader) partsOf(key Key) []*unstructured.Unstructured {
	return slices.SortedFunc(slices.Values(r.Objects.Parts(key)), func(a, b *unstructured.Unstructured) int { return cmp.Compare(a.GetName(), b.GetName()) })
}

// descendants are an object's parts, and theirs. Where a part has its whole's UID, that must match.
func (r Reader) descendants(key Key, uid string, depth int) (all []*unstructured.Unstructured) {
	for _, part := range r.partsOf(key) {
		if depth > 0 && (uid == "" || key.Kind == composite || string(controller(part).UID) == uid) {
			all = append(append(all, part), r.descendants(KeyOfObject(part), string(part.GetUID()), depth-1)...)
		}
	}
	return all
}

// podsOf leaves out those of an earlier controller of the same name.
func (r Reader) podsOf(o *unstructured.Unstructured) []*corev1.Pod {
	pods := r.Objects.Pods(KeyOfObject(o))
	if uid := o.GetUID(); kindOfObject(o).byOwner {
		return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return controller(pod).UID != uid })
	}
	return pods
}

// ConcerningPod lists the workloads that a change to a Pod may affect.
func (r Reader) ConcerningPod(pod *corev1.Pod) []Key {
	if key := Of(pod); key.APIVersion == nativeGroupKind.apiVersion {
		if o := r.Objects.Object(key); o != nil && parentGroup(o) != "" {
			return r.tree(o)
		}
	}
	return []Key{r.Workload(pod)}
}

// Concerning lists the workloads that a change to an object may affect. The object may be gone.
func (r Reader) Concerning(o *unstructured.Unstructured) (keys []Key) {
	k := kindOfObject(o)
	switch {
	case k == nil:
		return nil
	case k.workloadNames != nil:
		for _, name := range k.workloadNames(o) {
			keys = append(keys, k.key(o.GetNamespace(), name))
		}
		return keys
	case k.name == composite || Parent(o).Kind == composite:
		return r.tree(o)
	}
	key := KeyOfObject(o)
	keys = []Key{key}
	if whole := r.Taker(Parent(o)); whole != (Key{}) {
		keys = append(keys, whole)
	}
	for _, part := range r.partsOf(key) {
		if r.disowns(key, part) {
			keys = append(keys, KeyOfObject(part))
		}
	}
	if r.Taker(key) != (Key{}) {
		return keys
	}
	for _, named := range append(r.descendants(key, "", maxDepth), o) {
		for _, pod := range r.podsOf(named) {
			if pod.Spec.NodeName == "" {
				keys = append(keys, podKind.key(pod.Namespace, pod.Name))
			}
		}
	}
	return keys
}
