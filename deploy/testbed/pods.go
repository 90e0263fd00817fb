//go:build e2e

package testbed

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Pods are a list, in the order of their names.
type Pods []corev1.Pod

func (pods Pods) where(keep func(corev1.Pod) bool) Pods {
	return slices.DeleteFunc(slices.Clone(pods), func(p corev1.Pod) bool { return !keep(p) })
}

// Live are those that have not ended, even if they are being deleted.
func (pods Pods) Live() Pods {
	return pods.where(func(p corev1.Pod) bool {
		return p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed
	})
}

// Bound are those that have a node.
func (pods Pods) Bound() Pods {
	return pods.where(func(p corev1.Pod) bool { return p.Spec.NodeName != "" })
}

// Unbound are those that have none.
func (pods Pods) Unbound() Pods {
	return pods.where(func(p corev1.Pod) bool { return p.Spec.NodeName == "" })
}

// Terminating are those that are being deleted.
func (pods Pods) Terminating() Pods {
	return pods.where(func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
}

// Running are those that run, and are not being deleted.
func (pods Pods) Running() Pods {
	return pods.where(func(p corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning && p.DeletionTimestamp == nil })
}

// Names are theirs.
func (pods Pods) Names() (names []string) {
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}

// Nodes are theirs, sorted and with no repeats.
func (pods Pods) Nodes() (nodes []string) {
	for _, pod := range pods.Bound() {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// Condition is a Pod's, as "STATUS/REASON", or empty.
func Condition(pod corev1.Pod, kind corev1.PodConditionType) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return string(c.Status) + "/" + c.Reason
		}
	}
	return ""
}
