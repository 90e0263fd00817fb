package workload

import (
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Tracking is what a Pod must lose before it is stopped, so that its controller takes
// its end for neither a failure nor a success, and just makes another.
type Tracking struct {
	Finalizers, Labels []string
}

// Tracking is empty for a Pod whose controller counts no failures, as a ReplicaSet's or a StatefulSet's.
func (r Reader) Tracking(pod *corev1.Pod) (t Tracking) {
	// A Job counts only the Pods that have its finalizer.
	if slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) {
		t.Finalizers = []string{batchv1.JobTrackingFinalizer}
	}
	switch owner := controller(pod); {
	case jobKind.is(owner.APIVersion, owner.Kind):
		t.Labels = r.failJobLabels(jobKind.key(pod.Namespace, owner.Name))
	case pyTorchJobKind.is(owner.APIVersion, owner.Kind):
		// Its controller judges each Pod that it lists by this label, even one that is being deleted.
		t.Labels = []string{"training.kubeflow.org/operator-name"}
	}
	return t
}

// failJobLabels are those of a Job's selector, if its podFailurePolicy can fail it. Such a rule
// applies to every Pod that the Job selects, with or without the finalizer.
func (r Reader) failJobLabels(key Key) []string {
	var j batchv1.Job
	o := r.Objects.Object(key)
	if o == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &j) != nil || j.Spec.PodFailurePolicy == nil || j.Spec.Selector == nil {
		return nil
	}
	failsJob := func(rule batchv1.PodFailurePolicyRule) bool {
		return rule.Action == batchv1.PodFailurePolicyActionFailJob
	}
	if !slices.ContainsFunc(j.Spec.PodFailurePolicy.Rules, failsJob) {
		return nil
	}
	return slices.Sorted(maps.Keys(j.Spec.Selector.MatchLabels))
}
