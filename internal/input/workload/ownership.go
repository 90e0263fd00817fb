package workload

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// maxDepth is the most levels of groups that Kubernetes allows. It also ends a walk around a cycle.
const maxDepth = 4

// KeyNamedBy returns the key of the object that a Pod names. A Pod that names none matches the last kind, podKind,
// which gives the Pod's own key. So only a Pod with no name has the zero key.
func KeyNamedBy(pod *corev1.Pod) Key {
	return firstKeyNamedBy(pod, func(*kind) bool { return true })
}

func firstKeyNamedBy(pod *corev1.Pod, counts func(*kind) bool) Key {
	owner := controllerOf(pod)
	for _, k := range kinds {
		if !counts(k) {
			continue
		}
		if k.podLink == linkByOwnerReference && k.matches(owner.APIVersion, owner.Kind) {
			return k.key(pod.Namespace, owner.Name)
		}
		if k.nameFromPod == nil {
			continue
		}
		if name := k.nameFromPod(pod); name != "" {
			return k.key(pod.Namespace, name)
		}
	}
	return Key{}
}

// Parent returns the key of the object's parent, or the zero key if it has none.
// A controller counts as a parent only if the table lists it among the parentKinds of the object's kind, or as a maker of PodGroups.
func Parent(o *unstructured.Unstructured) Key {
	if composite := parentComposite(o); !composite.IsZero() {
		return composite
	}
	k := kindOfObject(o)
	if k != nil && k.mayHaveMaker {
		return makerOf(o)
	}
	if k == nil || k.parentKinds == nil {
		return Key{}
	}
	owner := controllerOf(o)
	ownerKind := kindOf(owner.APIVersion, owner.Kind)
	if ownerKind == nil || ownerKind.podLink != linkByOwnerReference || !slices.Contains(k.parentKinds, ownerKind.name) {
		return Key{}
	}
	return ownerKind.key(o.GetNamespace(), owner.Name)
}

// controllerOf returns the reference to an object's controller, or the zero reference.
func controllerOf(o metav1.Object) metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		return *owner
	}
	return metav1.OwnerReference{}
}

// Workload returns the key of the workload that a Pod belongs to.
func (r Reader) Workload(pod *corev1.Pod) Key {
	return cmp.Or(r.WorkloadFor(r.keyOfPod(pod)), podKind.key(pod.Namespace, pod.Name))
}

// WorkloadFor returns the key of the workload whose gang has the Pods that name the given key. That is the key itself,
// or the key of an ancestor. It returns the zero key if each of the Pods is a gang of one.
func (r Reader) WorkloadFor(key Key) Key {
	k := kindOfKey(key)
	if k == nil || k.isAlwaysOwnGang() {
		return key
	}
	object := k.object(r.Objects, key)
	if object == nil {
		return key
	}
	if isInComposite(object) {
		return r.workloadInTree(object)
	}
	if parent := Parent(object); !parent.IsZero() && !r.childIsOwnGang(parent, object) {
		return r.WorkloadFor(parent)
	}
	if k.asksForNoGang != nil && k.asksForNoGang(object) {
		return Key{}
	}
	return key
}

// isAlwaysOwnGang reports whether no object of the kind can have a parent or ask for no gang. The object then need not be looked up.
func (k *kind) isAlwaysOwnGang() bool {
	return k.parentKinds == nil && !k.mayHaveMaker && !k.mayBeInComposite && k.asksForNoGang == nil
}

func (r Reader) childIsOwnGang(parentKey Key, child *unstructured.Unstructured) bool {
	if kindOfObject(child).mayHaveMaker {
		return !leavesPodsToMaker(child)
	}
	k := kindOfKey(parentKey)
	if k.childIsOwnGang == nil {
		return false
	}
	parent := r.Objects.Object(parentKey)
	return parent != nil && k.childIsOwnGang(parent, child)
}

// children returns the children of an object, sorted by name.
func (r Reader) children(key Key) []*unstructured.Unstructured {
	byName := func(a, b *unstructured.Unstructured) int { return cmp.Compare(a.GetName(), b.GetName()) }
	return slices.SortedFunc(slices.Values(r.Objects.Children(key)), byName)
}

// anyUID makes descendants accept the children of every object that has had the key.
const anyUID = ""

// descendants returns the children of an object, their children and so on, for at most depth levels. It leaves out
// a child that belongs to another object of the same name. A group that need not give its parent's UID is always kept.
func (r Reader) descendants(key Key, uid string, depth int) []*unstructured.Unstructured {
	if depth == 0 {
		return nil
	}
	var all []*unstructured.Unstructured
	for _, child := range r.children(key) {
		givesNoUID := isInComposite(child) || kindOfObject(child).mayHaveMaker
		if uid == anyUID || givesNoUID || string(controllerOf(child).UID) == uid {
			all = append(all, child)
			all = append(all, r.descendants(KeyOfObject(child), string(child.GetUID()), depth-1)...)
		}
	}
	return all
}

// subtree returns the descendants of an object, followed by the object.
func (r Reader) subtree(o *unstructured.Unstructured) []*unstructured.Unstructured {
	return append(r.descendants(KeyOfObject(o), anyUID, maxDepth), o)
}

// podsOf returns the Pods that name an object. It leaves out the Pods of an earlier controller of the same name.
func (r Reader) podsOf(o *unstructured.Unstructured) []*corev1.Pod {
	pods := r.podsWithKey(KeyOfObject(o))
	if kindOfObject(o).podLink != linkByOwnerReference {
		return pods
	}
	uid := o.GetUID()
	return filterPods(pods, func(pod *corev1.Pod) bool { return controllerOf(pod).UID == uid })
}
