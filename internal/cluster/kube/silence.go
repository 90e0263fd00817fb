package kube

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// silentSince is zero while the node's kubelet reports, even that it is not ready.
func silentSince(n *corev1.Node) time.Time {
	if ready := readiness(n); ready != nil && ready.Status == corev1.ConditionUnknown {
		return ready.LastTransitionTime.Time
	}
	return time.Time{}
}

// giveUp deletes a member at once if its node has been silent for the timeout. An
// ordinary deletion would wait for ever for the kubelet to confirm it.
func (c *Cluster) giveUp(ctx context.Context, pod *corev1.Pod) (again time.Duration, err error) {
	node := c.nodes.Get("", pod.Spec.NodeName)
	if _, _, ours := c.member(pod); !ours || node == nil || silentSince(node).IsZero() {
		return 0, nil
	} else if left := time.Until(silentSince(node).Add(*c.settings.NodeTimeout)); left > 0 {
		return left, nil
	}
	if node, err = get[corev1.Node](ctx, c.core, "nodes", "", node.Name); err != nil || node != nil && silentSince(node).IsZero() {
		return 0, err
	}
	return 0, c.delete(ctx, "pods", pod, new(int64(0)))
}
