package kubelet

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// boundPods is the store of a reflector. It starts each Pod once, and says when the Pod is being deleted.
type boundPods struct {
	start       func(*corev1.Pod) (markDeleted func())
	markDeleted map[types.UID]func()
}

func newBoundPods(start func(*corev1.Pod) (markDeleted func())) *boundPods {
	return &boundPods{start: start, markDeleted: map[types.UID]func(){}}
}

func (b *boundPods) put(pod *corev1.Pod) {
	if b.markDeleted[pod.UID] == nil {
		b.markDeleted[pod.UID] = b.start(pod)
	}
	if pod.DeletionTimestamp != nil {
		b.markDeleted[pod.UID]()
	}
}

func (b *boundPods) remove(uid types.UID) {
	if markDeleted := b.markDeleted[uid]; markDeleted != nil {
		markDeleted()
	}
	delete(b.markDeleted, uid)
}

func (b *boundPods) Add(object any) error {
	b.put(object.(*corev1.Pod))
	return nil
}

func (b *boundPods) Update(object any) error { return b.Add(object) }

func (b *boundPods) Delete(object any) error {
	b.remove(object.(*corev1.Pod).UID)
	return nil
}

func (b *boundPods) Replace(objects []any, _ string) error {
	missing := sets.KeySet(b.markDeleted)
	for _, object := range objects {
		pod := object.(*corev1.Pod)
		b.put(pod)
		missing.Delete(pod.UID)
	}
	for uid := range missing {
		b.remove(uid)
	}
	return nil
}

func (b *boundPods) Resync() error { return nil }
