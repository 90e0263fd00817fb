package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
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
	case !c.memberOf(a, pod):
		return true, nil
	case pod.Spec.NodeName == "":
		err = c.deleteUnbound(ctx, pod)
		return err == nil, err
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
