package members

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
)

const endedPodsRemembered = 1 << 14

// EndedPods remembers members' Pods as they finished, or as they were last seen before their deletion.
// With it, the [Observer] can report how a member ended after the Pod has left the cache. It is safe for concurrent use.
type EndedPods struct {
	// pods maps the result of podKey to a Pod.
	pods *lru.Cache
}

// NewEndedPods returns an EndedPods that knows no Pod.
func NewEndedPods() *EndedPods { return &EndedPods{pods: lru.New(endedPodsRemembered)} }

// Record must be called with each version of a member's Pod. A version in which the Pod finished by itself
// is never replaced, because a later deletion says nothing about how the member ended.
func (e *EndedPods) Record(a cluster.Attempt, h cluster.Handle, pod *corev1.Pod) {
	if inspect.FinishedOrDeleted(pod) && !finishedByItself(e.get(a, h)) {
		e.pods.Add(podKey(a, h), pod)
	}
}

// get returns nil if the member's Pod has not been seen to end.
func (e *EndedPods) get(a cluster.Attempt, h cluster.Handle) *corev1.Pod {
	known, _ := e.pods.Get(podKey(a, h))
	pod, _ := known.(*corev1.Pod)
	return pod
}

// podKey identifies a member's Pod, and no other Pod.
func podKey(a cluster.Attempt, h cluster.Handle) string {
	if marks.HasAdoptedPod(h) {
		return h.Pod.UID
	}
	return h.Namespace + "/" + marks.PodName(a, h)
}

// finishedByItself reports whether the Pod finished without having been deleted. The Pod may be nil.
func finishedByItself(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && inspect.Finished(pod)
}
