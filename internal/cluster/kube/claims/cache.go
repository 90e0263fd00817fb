package claims

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// CachedObjects returns the Objects of a cluster's cache.
func CachedObjects(cached *cache.Cache, settings *config.Kubernetes) Objects {
	return Objects{
		Nodes:          cached.Nodes,
		VolumeClaims:   cached.VolumeClaims,
		Volumes:        cached.Volumes,
		StorageClasses: cached.StorageClasses,
		DeviceClasses:  cached.DeviceClasses,
		Slices:         cached.ResourceSlices,
		ResourceClaims: cached.ResourceClaims,
		Templates:      cached.ClaimTemplates,
		PodGroup:       cached.PodGroupOf,
		Covers:         settings.Covers,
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
