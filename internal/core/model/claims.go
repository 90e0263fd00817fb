package model

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

// HasClaims reports whether what a Pod asks of its node depends on its cluster's volumes or devices.
func HasClaims(pod *corev1.Pod) bool {
	spec := &pod.Spec
	if len(spec.ResourceClaims) > 0 || slices.ContainsFunc(spec.Volumes, LimitsPlacement) {
		return true
	}
	// A start that was undone has left this status behind, and the API server lets nobody remove it.
	if pod.Status.ExtendedResourceClaimStatus != nil && spec.NodeName == "" {
		return true
	}
	return slices.ContainsFunc(spec.Containers, namesDeviceClass) || slices.ContainsFunc(spec.InitContainers, namesDeviceClass)
}

// namesDeviceClass reports whether a container asks for the extended resource that every DeviceClass has.
func namesDeviceClass(container corev1.Container) bool {
	for _, list := range []corev1.ResourceList{container.Resources.Requests, container.Resources.Limits} {
		for name := range list {
			if strings.HasPrefix(string(name), resourcev1.ResourceDeviceClassPrefix) {
				return true
			}
		}
	}
	return false
}

// LimitsPlacement reports whether a volume comes through a PersistentVolumeClaim, or is
// a disk that counts towards a node's attach limit or that two Pods may not share.
func LimitsPlacement(v corev1.Volume) bool {
	isClaim := v.PersistentVolumeClaim != nil || v.Ephemeral != nil
	isCloudDisk := v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil || v.AzureDisk != nil || v.Cinder != nil
	return isClaim || isCloudDisk || v.PortworxVolume != nil || v.ISCSI != nil || v.RBD != nil
}
