package kube

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// reasonStopped is that of a DisruptionTarget condition, when Muster stops a Pod for anything but a preemption.
const reasonStopped = "TerminationByScheduler"

// Stop deletes the members' Pods. It leaves those that have ended, for their logs,
// and a workload's that it never bound: to a Job, deleting one is a failure.
//
// Every Pod is marked as disrupted before any is deleted. Once the first has gone its peers may
// crash, and their controller would count that.
func (c *Cluster) Stop(ctx context.Context, a cluster.Attempt, members []cluster.Handle) (ranks []int, err error) {
	gone, running := make([]bool, len(members)), make([]*corev1.Pod, len(members))
	err = c.writers.each(ctx, len(members), func(i int) (err error) {
		running[i], gone[i], err = c.withdraw(ctx, a, members[i])
		if running[i] == nil {
			return err
		}
		return c.disrupt(ctx, a, members[i], running[i])
	})
	for i, h := range members {
		if gone[i] {
			ranks = append(ranks, h.Rank)
		}
	}
	if err != nil {
		return ranks, err
	}
	running = slices.DeleteFunc(running, func(pod *corev1.Pod) bool { return pod == nil })
	return ranks, c.writers.each(ctx, len(running), func(i int) error { return c.delete(ctx, "pods", running[i], nil) })
}

// going reports whether a member's Pod has been bound, and needs no stopping.
func (c *Cluster) going(a cluster.Attempt, pod *corev1.Pod) bool {
	return pod != nil && pod.Spec.NodeName != "" && c.memberOf(a, pod) && (pod.DeletionTimestamp != nil || finished(pod))
}

// withdraw undoes what was prepared for a member. It returns the member's Pod if that is
// on a node and must be deleted, and gone if the member never ran and now never will.
func (c *Cluster) withdraw(ctx context.Context, a cluster.Attempt, h cluster.Handle) (running *corev1.Pod, gone bool, err error) {
	if h.Prepared && c.going(a, c.cached(a, h)) {
		return nil, false, nil
	}
	pod, err := c.read(ctx, a, h)
	switch {
	case err != nil:
		return nil, false, err
	case pod == nil: // observe tells how one that ran has ended
		return nil, !h.Prepared, nil
	case pod.Spec.NodeName == "":
		err = c.releasePod(ctx, pod)
		if err == nil && c.memberOf(a, pod) {
			err = c.deleteUnbound(ctx, pod)
		}
		return nil, err == nil, err
	case !c.memberOf(a, pod) || !h.Prepared || pod.Spec.NodeName != h.Node: // this start did not bind it
		return nil, true, nil
	case c.going(a, pod):
		return nil, false, nil
	}
	return pod, false, nil
}

// disrupt says on a Pod why Muster is about to delete it, and keeps its controller from counting that.
func (c *Cluster) disrupt(ctx context.Context, a cluster.Attempt, h cluster.Handle, pod *corev1.Pod) error {
	condition := corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reasonStopped, Message: h.Why}
	if h.Preempted {
		condition.Reason = corev1.PodReasonPreemptionByScheduler
	}
	// A Pod that cannot be told, or changed, is stopped all the same. Otherwise its gang would never end.
	for _, change := range []func() error{
		func() error { return c.setCondition(ctx, pod, metav1.ObjectMeta{UID: pod.UID}, condition) },
		func() error { return c.untrack(ctx, pod) },
	} {
		err := c.insist(ctx, func() error { return ignore(change(), apierrors.IsNotFound) })
		if _, refused := errors.AsType[refusal](err); refused {
			c.log.Warn("a Pod's controller may count its stop as a failure", "pod", pod.Namespace+"/"+pod.Name, "error", err)
			_ = c.event(ctx, reference(pod), a.String(), warning(reasonNotMarked, "its controller may count this stop as a failure: %v", err))
		} else if err != nil {
			return err
		}
	}
	if h.Preempted {
		_ = c.event(ctx, reference(pod), a.String(), statement{corev1.EventTypeWarning, reasonPreempted, h.Why})
	}
	return nil
}

// untrack takes from a Pod whatever its controller counts it by.
func (c *Cluster) untrack(ctx context.Context, pod *corev1.Pod) error {
	tracking := c.reader.Tracking(pod)
	if len(tracking.Finalizers)+len(tracking.Labels) == 0 {
		return nil
	}
	change := metadataPatch{WithoutFinalizers: tracking.Finalizers, Labels: map[string]*string{}}
	for _, label := range tracking.Labels {
		change.Labels[label] = nil
	}
	return c.patchPod(ctx, pod, change)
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

// DeleteWorkload leaves an Event that says why, since the Job's own status goes with it.
func (c *Cluster) DeleteWorkload(ctx context.Context, r *gang.Record) error {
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
