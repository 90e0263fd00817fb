package cache

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
)

const servicesByPod = "pod"

// ServicesOfPod returns the Services that Muster created for a Pod, except those that are being deleted.
func (c *Cache) ServicesOfPod(namespace, name string) []*corev1.Service {
	return c.Services.byIndex(servicesByPod, namespace+"/"+name)
}

// MemberPod returns a member's Pod from the cache, or nil.
func (c *Cache) MemberPod(a cluster.Attempt, h cluster.Handle) *corev1.Pod {
	return unlessReplaced(h, c.Pods.Get(h.Namespace, marks.PodName(a, h)))
}

// FetchMemberPod bypasses the cache. It returns a member's Pod from the API server, or nil.
func (c *Cache) FetchMemberPod(ctx context.Context, a cluster.Attempt, h cluster.Handle) (*corev1.Pod, error) {
	pod, err := c.client.GetPod(ctx, h.Namespace, marks.PodName(a, h))
	return unlessReplaced(h, pod), err
}

// MemberPodOrFetch returns a member's Pod from the cache, or else from the API server, or nil.
func (c *Cache) MemberPodOrFetch(ctx context.Context, a cluster.Attempt, h cluster.Handle) (*corev1.Pod, error) {
	if pod := c.MemberPod(a, h); pod != nil {
		return pod, nil
	}
	return c.FetchMemberPod(ctx, a, h)
}

// unlessReplaced returns nil in place of a Pod that has an adopted member's name but not its UID.
func unlessReplaced(h cluster.Handle, pod *corev1.Pod) *corev1.Pod {
	if pod != nil && marks.HasAdoptedPod(h) && h.Pod.UID != string(pod.UID) {
		return nil
	}
	return pod
}
