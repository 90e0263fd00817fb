package workload

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// The label and the annotation that put plain Pods in a pod group of Kueue's.
const (
	KueueGroupLabel          = "kueue.x-k8s.io/pod-group-name"
	KueueGroupSizeAnnotation = "kueue.x-k8s.io/pod-group-total-count"
)

// KueueIndexLabel is a Pod's index in its group.
const KueueIndexLabel = "kueue.x-k8s.io/pod-group-pod-index"

const (
	kueueGroupKindName           = "KueuePodGroup"
	kueueFastAdmissionAnnotation = "kueue.x-k8s.io/pod-group-fast-admission"
)

// kueueGroupKind makes one gang of the Pods in one of Kueue's pod groups. Only the Pods describe such a group.
var kueueGroupKind = &kind{
	apiVersion:  "v1",
	name:        kueueGroupKindName,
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
	admitsFast := pod.Annotations[kueueFastAdmissionAnnotation] == "true"
	if leaderNameOf(pod) != "" || inChosenGroup || admitsFast {
		return ""
	}
	return name
}

func readKueueGroup(b *builder) {
	size := b.minimumInPods(KueueGroupSizeAnnotation)
	b.readGroupMinimum(size, annotationPath(KueueGroupSizeAnnotation))

	// Kueue's count includes the Pods that have succeeded or are running, whether or not they have a controller.
	runsOutside := func(pod *corev1.Pod) bool {
		boundFor := b.Objects.BoundFor(pod)
		return boundFor != "" && boundFor != b.workload.UID
	}
	neverCreated := max(b.Roster.Min-b.podsWantedByControllers(), 0)
	b.Roster.Done = len(filterPods(b.pods.bound, runsOutside)) + min(b.succeededInKueueRun(), neverCreated)
}

// succeededInKueueRun counts the succeeded Pods that are not left from an earlier run of the same name. Those of a
// Job that still has waiting Pods are not. Any others are, if they give another size or make up a whole group.
func (b *builder) succeededInKueueRun() int {
	ofSameJob := filterPods(b.succeededSiblings(), func(pod *corev1.Pod) bool {
		owner := controllerOf(pod)
		return jobKind.matches(owner.APIVersion, owner.Kind)
	})
	ofSameSize := filterPods(b.pods.succeeded, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && pod.Annotations[KueueGroupSizeAnnotation] == strconv.Itoa(b.Roster.Min)
	})
	return max(len(ofSameJob), len(ofSameSize)%b.Roster.Min)
}

// noteOverriddenKueueGroup is for a PodGroup, which wins over the Kueue group of its Pods.
func (b *builder) noteOverriddenKueueGroup() {
	labelled := filterPods(b.Waiting, func(pod *corev1.Pod) bool { return pod.Labels[KueueGroupLabel] != "" })
	if b.workload.Kind == kueueGroupKindName || len(labelled) == 0 {
		return
	}
	b.addFinding(Finding{
		Code: Ignored, Pod: firstByName(labelled), Path: fmt.Sprintf("metadata.labels[%q]", KueueGroupLabel),
		Message: fmt.Sprintf("ignored, because the Pod is in %s %s; set the minimum there", b.workload.Kind, b.workload.Name),
	})
}
