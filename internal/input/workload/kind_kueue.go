package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// The label and the annotation that put plain Pods in a pod group of Kueue's.
const (
	KueueGroupLabel          = "kueue.x-k8s.io/pod-group-name"
	KueueGroupSizeAnnotation = "kueue.x-k8s.io/pod-group-total-count"
)

const (
	kueueIndexLabel              = "kueue.x-k8s.io/pod-group-pod-index"
	kueueFastAdmissionAnnotation = "kueue.x-k8s.io/pod-group-fast-admission"
)

// kueueGroupKind makes one gang of the Pods in one of Kueue's pod groups. Only the Pods describe such a group.
var kueueGroupKind = &kind{
	apiVersion:  "v1",
	name:        "KueuePodGroup",
	podLink:     linkByNameAlone,
	read:        readKueueGroup,
	nameFromPod: kueueGroupName,
}

// kueueGroupName leaves a Pod to a workload that says more than the label does. Kueue labels a LeaderWorkerSet's Pods
// too, and a PodGroup that no Job has made may have a topology constraint. With fast admission, the group's other
// Pods may come only once this one runs, as a StatefulSet's do.
func kueueGroupName(pod *corev1.Pod) string {
	name := pod.Labels[KueueGroupLabel]
	if name == "" {
		return ""
	}
	owner := controllerOf(pod)
	inChosenGroup := nativeGroupName(pod) != "" && !jobKind.matches(owner.APIVersion, owner.Kind)
	_, admitsFast := pod.Annotations[kueueFastAdmissionAnnotation]
	if leaderNameOf(pod) != "" || inChosenGroup || admitsFast {
		return ""
	}
	return name
}

func readKueueGroup(b *builder) {
	size := b.minimumInPods(KueueGroupSizeAnnotation)
	b.readGroupMinimum(size, annotationPath(KueueGroupSizeAnnotation))

	// Kueue's count includes the Pods that have succeeded or are running, whether or not they have a controller.
	// A whole group of succeeded Pods is left from an earlier run of the same name.
	runsOutside := func(pod *corev1.Pod) bool {
		boundFor := b.Objects.BoundFor(pod)
		return boundFor != "" && boundFor != b.workload.UID
	}
	finished := slices.DeleteFunc(slices.Clone(b.pods.succeeded), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	toCome := max(b.Roster.Min-b.podsWantedByControllers(), 0)
	b.Roster.Done = len(filterPods(b.pods.bound, runsOutside)) + min(len(finished)%b.Roster.Min, toCome)
}
