//go:build e2e

package testbed

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Pods is a list of Pods, in the order of their names.
type Pods []corev1.Pod

func (pods Pods) filter(keep func(corev1.Pod) bool) Pods {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !keep(pod) })
}

func isLive(pod corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// Live returns the Pods that have not ended, even if they are being deleted.
func (pods Pods) Live() Pods { return pods.filter(isLive) }

// Bound returns the Pods that have a node.
func (pods Pods) Bound() Pods {
	return pods.filter(func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" })
}

// Unbound returns the Pods that have no node.
func (pods Pods) Unbound() Pods {
	return pods.filter(func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
}

// Terminating returns the Pods that are being deleted.
func (pods Pods) Terminating() Pods {
	return pods.filter(func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// Running returns the Pods that run, and are not being deleted.
func (pods Pods) Running() Pods {
	return pods.filter(func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
	})
}

// Names returns the Pods' names.
func (pods Pods) Names() []string {
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}

// Nodes returns the names of the Pods' nodes, sorted and without repeats.
func (pods Pods) Nodes() []string {
	var nodes []string
	for _, pod := range pods.Bound() {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// Condition returns a Pod's condition as "STATUS/REASON", or "" if the Pod has no condition of that type.
func Condition(pod corev1.Pod, conditionType corev1.PodConditionType) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == conditionType {
			return string(condition.Status) + "/" + condition.Reason
		}
	}
	return ""
}
