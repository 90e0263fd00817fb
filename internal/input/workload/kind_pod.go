package workload

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
)

// podKind makes a gang of one from any Pod that belongs to no other workload.
var podKind = &kind{
	apiVersion:       "v1",
	name:             "Pod",
	podLink:          linkByLeaderPod,
	read:             readLonePod,
	nameFromPod:      func(pod *corev1.Pod) string { return pod.Name },
	indexesAreUnique: true,
}

// collectLonePod adds the Pod, and the PodGroup that it names. Such a PodGroup asks for no gang, but has a priority and a status.
func (b *builder) collectLonePod() {
	pod, ok := b.keyHolder.(*corev1.Pod)
	if !ok || !b.isCurrent() {
		return
	}
	b.addPod(pod)
	name := nativeGroupName(pod)
	if name == "" {
		return
	}
	if group := b.Objects.Object(NativeGroupKey(pod.Namespace, name)); group != nil {
		b.related = append(b.related, group)
	}
}

func readLonePod(b *builder) {
	for _, object := range b.related {
		group, _ := decode[nativeGroup](b, object)
		b.applyPriority(group.Spec)
	}
	b.Roster.Min = 1
	if b.isCurrent() {
		b.Subject = &corev1.ObjectReference{
			APIVersion: b.workload.APIVersion,
			Kind:       b.workload.Kind,
			Namespace:  b.workload.Namespace,
			Name:       b.workload.Name,
			UID:        b.keyHolder.GetUID(),
		}
	}
}

// IsLonePod reports whether a workload is one Pod, with no other object to stand for it.
func IsLonePod(w events.Workload) bool { return kindOf(w.APIVersion, w.Kind) == podKind }
