package workload

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// Tracking lists what must be removed from a Pod before it is stopped. The Pod's controller then counts the Pod's
// end as neither a failure nor a success, and simply creates another Pod.
type Tracking struct {
	Finalizers, Labels []string
	// Restart, if set, must be applied first. The workload cannot outlive the Pod, and this has it begin again with no failure counted.
	Restart *Status
}

// Tracking returns what must be removed from a Pod before it is stopped.
// It is empty if the Pod's controller counts no failures, as with a ReplicaSet or a StatefulSet.
func (r Reader) Tracking(pod *corev1.Pod) Tracking {
	var tracking Tracking
	// A Job counts only the Pods that have this finalizer.
	if slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) {
		tracking.Finalizers = []string{batchv1.JobTrackingFinalizer}
	}
	owner := controllerOf(pod)
	k := kindOf(owner.APIVersion, owner.Kind)
	if k == nil {
		return tracking
	}
	key := k.key(pod.Namespace, owner.Name)
	if k.trackingLabels != nil {
		tracking.Labels = k.trackingLabels(r.Objects, key)
	}
	if k.restart != nil {
		tracking.Restart = k.restart(r.Objects, key, pod)
	}
	return tracking
}
