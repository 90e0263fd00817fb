package inspect

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// NodeReady reports whether the node can take Pods. A node that has no Ready condition counts as ready.
func NodeReady(node *corev1.Node) bool {
	if node.DeletionTimestamp != nil {
		return false
	}
	ready := readyCondition(node)
	return ready == nil || ready.Status == corev1.ConditionTrue
}

// Silent reports whether the node's kubelet has stopped reporting. A kubelet that reports that it is not ready is not silent.
func Silent(node *corev1.Node) bool { return !SilentSince(node).IsZero() }

// SilentSince is the time at which the node was found to be silent, or zero if it is not silent.
func SilentSince(node *corev1.Node) time.Time {
	if ready := readyCondition(node); ready != nil && ready.Status == corev1.ConditionUnknown {
		return ready.LastTransitionTime.Time
	}
	return time.Time{}
}

func readyCondition(node *corev1.Node) *corev1.NodeCondition {
	for i := range node.Status.Conditions {
		if node.Status.Conditions[i].Type == corev1.NodeReady {
			return &node.Status.Conditions[i]
		}
	}
	return nil
}
