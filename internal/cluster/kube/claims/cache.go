package claims

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// CachedObjects returns the Objects of a cluster's cache.
func CachedObjects(cached *cache.Cache, settings *config.Kubernetes) Objects {
	return Objects{
		Nodes:             cached.Nodes,
		VolumeClaims:      cached.VolumeClaims,
		Volumes:           cached.Volumes,
		StorageClasses:    cached.StorageClasses,
		DeviceClasses:     cached.DeviceClasses,
		Slices:            cached.ResourceSlices,
		ResourceClaims:    cached.ResourceClaims,
		Templates:         cached.ClaimTemplates,
		TaintRules:        cached.DeviceTaintRules,
		CSINodes:          cached.CSINodes,
		CSIDrivers:        cached.CSIDrivers,
		StorageCapacities: cached.StorageCapacities,
		Indexes:           cached,
		Rights:            cached,
		PodGroup:          cached.PodGroupOf,
		Covers:            settings.Covers,
	}
}

// Watchers call changed whenever what claims ask of a node may have changed.
// They pass the namespace whose Pods are affected, or "" for every namespace.
func Watchers(cached *cache.Cache, changed func(namespace string)) []cache.Watcher {
	return []cache.Watcher{
		cached.VolumeClaims.OnChangeInNamespace(changed),
		cached.Volumes.OnChangeInNamespace(changed),
		cached.StorageClasses.OnChangeInNamespace(changed),
		cached.ClaimTemplates.OnChangeInNamespace(changed),
		cached.DeviceClasses.OnChangeInNamespace(changed),
		cached.ResourceSlices.OnChangeInNamespace(changed),
		cached.DeviceTaintRules.OnChangeInNamespace(changed),
		cached.CSINodes.OnChangeInNamespace(changed),
		cached.CSIDrivers.OnChangeInNamespace(changed),
		cached.Attachments.OnChangeInNamespace(changed),
		cached.StorageCapacities.OnChange(func(_, _ *storagev1.CSIStorageCapacity) { changed(metav1.NamespaceAll) }),
		cached.OnRightsChange(func() { changed(metav1.NamespaceAll) }),
		cached.Pods.OnChange(func(before, after *corev1.Pod) {
			pod := cmp.Or(after, before)
			switch {
			case len(pod.Spec.Volumes) == 0 || cached.NodeHeldBy(before) == cached.NodeHeldBy(after):
			case len(cached.LimitedDrivers()) > 0:
				changed(metav1.NamespaceAll) // Pods in any namespace may be waiting to attach a volume to the same node.
			default:
				changed(pod.Namespace)
			}
		}),
		cached.ResourceClaims.OnChange(func(before, after *resourcev1.ResourceClaim) {
			if inspect.Allocated(before) != inspect.Allocated(after) {
				changed(metav1.NamespaceAll) // Pods in any namespace may be waiting for the same devices.
				return
			}
			changed(cmp.Or(after, before).Namespace)
		}),
		cached.Nodes.OnChange(func(before, after *corev1.Node) {
			if after == nil {
				return
			}
			if before == nil || !maps.Equal(before.Labels, after.Labels) {
				changed(metav1.NamespaceAll)
			}
		}),
	}
}
