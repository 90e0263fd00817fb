package model

import (
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
)

// UntoleratedTaint returns the first of the taints that keeps a member with those tolerations away, if there is one.
func UntoleratedTaint(tolerations []corev1.Toleration, taints []corev1.Taint) (taint corev1.Taint, found bool) {
	isHard := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	const allowComparisonOperators = true
	return schedulinghelper.FindMatchingUntoleratedTaint(logr.Discard(), taints, tolerations, isHard, allowComparisonOperators)
}
