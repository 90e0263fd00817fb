package inspect

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// The reasons that a kubelet gives.
const (
	// ReasonDeadlineExceeded is the reason of a Pod that was ended at its activeDeadlineSeconds.
	ReasonDeadlineExceeded = "DeadlineExceeded"
	// reasonStatusUnknown is the reason of a terminated container that the kubelet could not find.
	reasonStatusUnknown = "ContainerStatusUnknown"
)

// Bound reports whether the Pod has a node.
func Bound(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

// Finished reports whether the Pod's containers have ended for good, or nothing will wait for
// them to end. The second is true of a Pod that was force-deleted and is kept only by a finalizer.
func Finished(pod *corev1.Pod) bool {
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	forceDeleted := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	return ended || forceDeleted
}

// FinishedOrDeleted reports whether the Pod has finished or is being deleted.
func FinishedOrDeleted(pod *corev1.Pod) bool { return Finished(pod) || pod.DeletionTimestamp != nil }

// TakesRoom reports whether the Pod is bound and has not finished. The Pod may be nil.
func TakesRoom(pod *corev1.Pod) bool { return pod != nil && Bound(pod) && !Finished(pod) }

// Requests is the room that the Pod takes, including any resize. It leaves out the extended
// resources that the Pod gets through a resource claim, since the claim's devices are counted.
func Requests(pod *corev1.Pod) model.Resources {
	requests := model.ResourcesOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}))
	maps.DeleteFunc(requests, func(name string, _ int64) bool { return GetsByClaim(pod, name) })
	return requests
}

// GetsByClaim reports whether the Pod's status says that a resource claim has the devices for one of its extended resources.
func GetsByClaim(pod *corev1.Pod, resource string) bool {
	status := pod.Status.ExtendedResourceClaimStatus
	isResource := func(mapping corev1.ContainerExtendedResourceRequest) bool { return mapping.ResourceName == resource }
	return status != nil && slices.ContainsFunc(status.RequestMappings, isResource)
}

// VolumeClaimNames returns the names of the Pod's volume claims, including those of its ephemeral volumes.
func VolumeClaimNames(pod *corev1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			names = append(names, ephemeral.VolumeClaimName(pod, &volume))
		}
	}
	return names
}

// Evicted reports whether the Pod is being driven off its node by an eviction, as in a drain, or by a taint.
func Evicted(pod *corev1.Pod) bool {
	reason := Condition(pod, corev1.DisruptionTarget).Reason
	return Bound(pod) && (reason == "EvictionByEvictionAPI" || reason == "DeletionByTaintManager")
}

// Started reports whether the Pod got past its init containers and ran one of its main containers.
func Started(pod *corev1.Pod) bool {
	switch pod.Status.Phase {
	case corev1.PodRunning, corev1.PodSucceeded:
		return true
	case corev1.PodFailed:
		return slices.ContainsFunc(pod.Status.ContainerStatuses, commandRan)
	default:
		return false
	}
}

func commandRan(container corev1.ContainerStatus) bool {
	if container.State.Running != nil {
		return true
	}
	end := container.State.Terminated
	return end != nil && end.Reason != "StartError" && end.Reason != reasonStatusUnknown
}

// Refused reports whether a kubelet has failed the Pod without running any of it. A kubelet's
// admission has many reasons, and each release adds some, so the reasons are not listed here.
func Refused(pod *corev1.Pod) bool {
	if pod.Status.Phase != corev1.PodFailed || pod.Status.Reason == "" || pod.Status.Reason == ReasonDeadlineExceeded {
		return false
	}
	return strings.HasPrefix(pod.Status.Message, "Pod was rejected") || !slices.ContainsFunc(Containers(pod), wasCreated)
}

func wasCreated(container corev1.ContainerStatus) bool {
	if container.State.Running != nil || container.LastTerminationState.Terminated != nil {
		return true
	}
	end := container.State.Terminated
	return end != nil && end.Reason != reasonStatusUnknown
}

// Containers returns the statuses of the Pod's init containers, and then of its main containers.
func Containers(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// WaitsAfterError reports whether a container is waiting because something failed, such as an image pull.
func WaitsAfterError(container corev1.ContainerStatus) bool {
	waiting := container.State.Waiting
	return waiting != nil && waiting.Reason != "" && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing"
}

// FailingContainer returns the Pod's first container that waits after an error, or nil.
func FailingContainer(pod *corev1.Pod) *corev1.ContainerStatus {
	for _, container := range Containers(pod) {
		if WaitsAfterError(container) {
			return &container
		}
	}
	return nil
}

// Condition returns the Pod's condition of a type, or the zero condition if the Pod has none.
func Condition(pod *corev1.Pod, conditionType corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == conditionType {
			return condition
		}
	}
	return corev1.PodCondition{}
}
