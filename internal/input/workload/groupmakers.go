package workload

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// In its gang mode, a controller makes a PodGroup for its own Pods. That group says less than the controller's object does:
// its minimum counts Pods that come only once others run or have finished, it may not follow a scale-down, and it is deleted
// without saying how the work ended. So where Muster can read the maker's object, the Pods belong to the workload that
// they would have without the group. The group keeps its queue, its timeout and its status.

// makerOf returns the key of the object for which a controller made a PodGroup, or the zero key.
// Any owner counts, since KubeRay does not always mark itself as the controller.
func makerOf(group *unstructured.Unstructured) Key {
	for _, owner := range group.GetOwnerReferences() {
		for _, k := range kinds {
			if k.podGroupOwner == (metav1.TypeMeta{APIVersion: owner.APIVersion, Kind: owner.Kind}) {
				return k.key(group.GetNamespace(), owner.Name)
			}
		}
	}
	return Key{}
}

// leavesPodsToMaker reports whether an object is a PodGroup whose maker Muster reads in its place. The object may be nil.
func leavesPodsToMaker(o *unstructured.Unstructured) bool {
	if o == nil || !kindOfObject(o).mayHaveMaker {
		return false
	}
	maker := makerOf(o)
	return !maker.IsZero() && kindOfKey(maker).podLink != linkNone
}

// groupLeftToMaker returns the object with the key if [leavesPodsToMaker] is true of it, and otherwise nil.
func (r Reader) groupLeftToMaker(key Key) *unstructured.Unstructured {
	if k := kindOfKey(key); k == nil || !k.mayHaveMaker {
		return nil
	}
	if group := r.Objects.Object(key); leavesPodsToMaker(group) {
		return group
	}
	return nil
}

// KeyBehindGroup returns the key that a Pod would name without its PodGroup, if that is of a kind that controllers make.
// It is the zero key if the Pod names no such group, or nothing else.
func KeyBehindGroup(pod *corev1.Pod) Key {
	if k := kindOfKey(KeyNamedBy(pod)); k == nil || !k.mayHaveMaker {
		return Key{}
	}
	if key := firstKeyNamedBy(pod, func(k *kind) bool { return !k.mayHaveMaker }); !key.IsLonePod() {
		return key
	}
	return Key{}
}

// keyOfPod is [KeyNamedBy], but passes over a PodGroup that leaves its Pods to its maker.
func (r Reader) keyOfPod(pod *corev1.Pod) Key {
	key := KeyNamedBy(pod)
	if r.groupLeftToMaker(key) != nil {
		return KeyBehindGroup(pod)
	}
	return key
}

// podsWithKey returns the Pods for which keyOfPod returns the key.
func (r Reader) podsWithKey(key Key) []*corev1.Pod {
	// Looking a group up is slow, and the Pods nearly always name the same one.
	hasKey := map[Key]bool{}
	return filterPods(r.Objects.Pods(key), func(pod *corev1.Pod) bool {
		named := KeyNamedBy(pod)
		if _, known := hasKey[named]; !known {
			hasKey[named] = r.keyOfPod(pod) == key
		}
		return hasKey[named]
	})
}

// madeGroup returns the PodGroup that the controller has made for the waiting Pods, or nil.
func (b *builder) madeGroup() *unstructured.Unstructured {
	if len(b.Waiting) == 0 {
		return nil
	}
	return b.groupLeftToMaker(KeyNamedBy(b.Waiting[0]))
}

func (b *builder) readMadeGroup() {
	if group := b.madeGroup(); group != nil {
		kindOfObject(group).readSettings(b, group)
	}
}

// groupOwnerKind is a kind whose PodGroups are gangs as they stand. Its objects are watched only because
// the controller makes no Pod until a scheduler admits the PodGroup, and only the object says which scheduler should.
func groupOwnerKind(apiVersion, name, resource string) *kind {
	return &kind{
		apiVersion:    apiVersion,
		name:          name,
		resource:      resource,
		podLink:       linkNone,
		read:          func(*builder) {},
		podGroupOwner: metav1.TypeMeta{APIVersion: apiVersion, Kind: name},
	}
}
