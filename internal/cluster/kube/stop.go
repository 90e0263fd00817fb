package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/gang"
)

// Stop deletes the members' Pods. It leaves those that have ended, for their logs,
// and a workload's that it never bound: to a Job, deleting one is a failure.
func (c *Cluster) Stop(ctx context.Context, a cluster.Attempt, members []cluster.Handle) (ranks []int, err error) {
	gone := make([]bool, len(members))
	err = c.writers.each(ctx, len(members), func(i int) (err error) {
		gone[i], err = c.stop(ctx, a, members[i])
		return err
	})
	for i, h := range members {
		if gone[i] {
			ranks = append(ranks, h.Rank)
		}
	}
	return ranks, err
}

// stop reports whether the member never ran, and now never will.
func (c *Cluster) stop(ctx context.Context, a cluster.Attempt, h cluster.Handle) (gone bool, err error) {
	going := func(pod *corev1.Pod) bool {
		return pod != nil && pod.Spec.NodeName != "" && c.memberOf(a, pod) && (pod.DeletionTimestamp != nil || finished(pod))
	}
	if going(c.cached(a, h)) {
		return false, nil
	}
	pod, err := c.read(ctx, a, h)
	switch {
	case err != nil || going(pod):
		return false, err
	case pod == nil: // observe tells how one that ran has ended
		return !h.Prepared, nil
	case pod.Spec.NodeName == "":
		if err = c.releasePod(ctx, pod); err == nil && c.memberOf(a, pod) {
			err = c.deleteUnbound(ctx, pod)
		}
		return err == nil, err
	case !c.memberOf(a, pod):
		return true, nil
	}
	if h.Preempted != "" {
		err := c.setCondition(ctx, pod, metav1.ObjectMeta{UID: pod.UID}, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler, Message: h.Preempted,
		})
		if err := ignore(err, apierrors.IsNotFound); err != nil {
			return false, err
		}
		// A Pod that is not told is preempted all the same.
		_ = c.event(ctx, reference(pod), a.String(), statement{corev1.EventTypeWarning, reasonPreempted, h.Preempted})
	}
	return false, c.delete(ctx, "pods", pod, nil)
}

// deleteUnbound lists the Pod's Services afresh, since they may be only moments old.
func (c *Cluster) deleteUnbound(ctx context.Context, pod *corev1.Pod) error {
	var services corev1.ServiceList
	if err := do(ctx, c.core.Get().Namespace(pod.Namespace).Resource("services").
		Param("labelSelector", labelRunID+"="+pod.Labels[labelRunID])).Into(&services); err != nil {
		return err
	}
	for i := range services.Items {
		if err := c.deleteService(ctx, &services.Items[i]); err != nil {
			return err
		}
	}
	return c.delete(ctx, "pods", pod, nil)
}

// DeleteJob leaves an Event that says why, since the Job's own status goes with it.
func (c *Cluster) DeleteJob(ctx context.Context, r *gang.Record) error {
	w := r.Workload
	job := corev1.ObjectReference{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, UID: types.UID(w.UID)}
	_ = c.event(ctx, job, r.ID, warning(reasonFailed, "deleted, because its allocation has ended: %s", r.Message)) // it goes even if this fails
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// By default a Job's Pods would outlive it.
	err := c.dynamic.Resource(schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}).Namespace(w.Namespace).Delete(ctx, w.Name,
		metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &job.UID}, PropagationPolicy: new(metav1.DeletePropagationBackground)})
	return ignore(err, apierrors.IsNotFound, apierrors.IsConflict)
}
