package model

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// PinnedCPUs is the most cores that the kubelet's static CPU policy would set aside for a Pod at once.
// That is none unless the Pod has Guaranteed QoS. If it has, each container that asks for a whole number
// of cores gets them to itself. A limit with no request counts as the request too.
func PinnedCPUs(spec *corev1.PodSpec) int64 {
	if spec.Resources != nil && resourcehelper.IsPodLevelResourcesSet(&corev1.Pod{Spec: *spec}) { // the policy skips such a Pod
		return 0
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if !guaranteed(&containers[i].Resources) {
				return 0
			}
		}
	}
	// An init container's cores are used again, so they add up as requests do.
	pinned := func(containers []corev1.Container) []corev1.Container {
		return slices.DeleteFunc(slices.Clone(containers), func(c corev1.Container) bool { return !WholeCPUs(c) })
	}
	requests := Requests(&corev1.PodSpec{InitContainers: pinned(spec.InitContainers), Containers: pinned(spec.Containers)})
	return requests.Cpu().Value()
}

func guaranteed(resources *corev1.ResourceRequirements) bool {
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		limit := resources.Limits[name]
		request, hasRequest := resources.Requests[name]
		requestDiffers := hasRequest && request.Cmp(limit) != 0
		if limit.Sign() <= 0 || requestDiffers {
			return false
		}
	}
	return true
}

// WholeCPUs reports whether a container of a Guaranteed Pod gets cores of its own.
func WholeCPUs(c corev1.Container) bool { return c.Resources.Limits.Cpu().MilliValue()%1000 == 0 }
