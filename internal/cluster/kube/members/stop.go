package members

import (
	"context"
	"errors"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/cluster/kube/network"
	"github.com/muster-scheduler/muster/internal/cluster/kube/prebind"
	"github.com/muster-scheduler/muster/internal/cluster/kube/status"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// reasonStopped is the reason of the DisruptionTarget condition when Muster stops a Pod for anything but a preemption.
const reasonStopped = "TerminationByScheduler"

// Stopper stops members, and undoes what was prepared for members that never ran.
type Stopper struct {
	API          *api.Client
	Cache        *cache.Cache
	Installation marks.Installation
	Workloads    workload.Reader
	Claims       *prebind.Releaser
	Services     *network.Services
	Recorder     *status.Recorder
	Log          *slog.Logger
}

// Stop deletes the members' Pods, and returns the ranks of the members that never ran and never will.
//
// It leaves a Pod that has finished, for its logs. It also leaves an adopted Pod that it never bound,
// because a Job counts a deleted Pod as a failure.
//
// Every Pod is marked as disrupted before any Pod is deleted. Once the first Pod has gone
// its peers may crash, and their controller would count the crash of an unmarked Pod.
func (s *Stopper) Stop(ctx context.Context, a cluster.Attempt, members []cluster.Handle) (gone []int, err error) {
	results := make([]stopResult, len(members))
	err = s.API.Writes.ForEach(ctx, len(members), func(i int) (err error) {
		results[i], err = s.beginStop(ctx, a, members[i])
		return err
	})
	var toDelete []*corev1.Pod
	for i, result := range results {
		if result.neverRan {
			gone = append(gone, members[i].Rank)
		}
		if result.toDelete != nil {
			toDelete = append(toDelete, result.toDelete)
		}
	}
	if err != nil {
		return gone, err
	}
	return gone, s.API.Writes.ForEach(ctx, len(toDelete), func(i int) error { return s.API.DeletePod(ctx, toDelete[i]) })
}

// stopResult is what is left to do for a member. The zero value means nothing: the Observer will report the member's end.
type stopResult struct {
	// neverRan says that this start did not run the member, and now never will.
	neverRan bool
	// toDelete is the member's Pod, if the Pod is running and has been marked as disrupted.
	toDelete *corev1.Pod
}

// beginStop does all of a member's stop except the deletion of a running Pod.
func (s *Stopper) beginStop(ctx context.Context, a cluster.Attempt, h cluster.Handle) (stopResult, error) {
	if h.Prepared && s.isEnding(a, s.Cache.MemberPod(a, h)) {
		return stopResult{}, nil
	}
	pod, err := s.Cache.FetchMemberPod(ctx, a, h)
	if err != nil {
		return stopResult{}, err
	}
	if pod == nil {
		// A member that was prepared may have run, and the Observer reports how such a member ended.
		return stopResult{neverRan: !h.Prepared}, nil
	}
	if !inspect.Bound(pod) {
		err := s.undoPrepare(ctx, a, pod)
		return stopResult{neverRan: err == nil}, err
	}
	boundByThisStart := h.Prepared && s.Installation.IsMemberOf(a, pod) && pod.Spec.NodeName == h.Node
	if !boundByThisStart {
		return stopResult{neverRan: true}, nil
	}
	if inspect.FinishedOrDeleted(pod) {
		return stopResult{}, nil
	}
	if err := s.markDisrupted(ctx, a, h, pod); err != nil {
		return stopResult{}, err
	}
	return stopResult{toDelete: pod}, nil
}

// isEnding reports whether the Pod is a bound member of the attempt that has finished or is being deleted. The Pod may be nil.
func (s *Stopper) isEnding(a cluster.Attempt, pod *corev1.Pod) bool {
	return pod != nil && inspect.Bound(pod) && s.Installation.IsMemberOf(a, pod) && inspect.FinishedOrDeleted(pod)
}

// undoPrepare releases an unbound Pod's claims. If Muster created the Pod, it also deletes the Pod and its Services.
func (s *Stopper) undoPrepare(ctx context.Context, a cluster.Attempt, pod *corev1.Pod) error {
	if err := s.Claims.ReleasePod(ctx, pod); err != nil {
		return err
	}
	// An adopted Pod is not marked as a member until it is bound.
	if !s.Installation.IsMemberOf(a, pod) {
		return nil
	}
	if err := s.Services.DeleteAllOfPod(ctx, pod); err != nil {
		return err
	}
	return s.API.DeletePod(ctx, pod)
}

// markDisrupted records on a Pod why Muster is about to delete it, and keeps its controller from counting that as a failure.
func (s *Stopper) markDisrupted(ctx context.Context, a cluster.Attempt, h cluster.Handle, pod *corev1.Pod) error {
	condition := corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reasonStopped, Message: h.Why}
	if h.Preempted {
		condition.Reason = corev1.PodReasonPreemptionByScheduler
	}
	setCondition := func() error { return s.API.SetPodCondition(ctx, pod, condition) }
	if err := s.changeOrWarn(ctx, a, pod, setCondition); err != nil {
		return err
	}
	if err := s.changeOrWarn(ctx, a, pod, func() error { return s.removeTracking(ctx, pod) }); err != nil {
		return err
	}
	if h.Preempted {
		s.Recorder.PodPreempted(ctx, a, pod, h.Why)
	}
	return nil
}

// changeOrWarn makes a change to a Pod, and only warns if the API server denies the change.
// A Pod that cannot be changed must be stopped all the same, or its gang would never end.
func (s *Stopper) changeOrWarn(ctx context.Context, a cluster.Attempt, pod *corev1.Pod, change func() error) error {
	err := s.API.RetryIfDenied(ctx, func() error { return api.Ignore(change(), apierrors.IsNotFound) })
	if !errors.As(err, new(api.PermanentError)) {
		return err
	}
	s.Log.Warn("a Pod's controller may count its stop as a failure", "pod", pod.Namespace+"/"+pod.Name, "error", err)
	s.Recorder.DisruptionNotMarked(ctx, a, pod, err)
	return nil
}

// removeTracking removes the finalizers and labels by which a Pod's controller counts the Pod,
// and restarts a workload that would fail without it.
func (s *Stopper) removeTracking(ctx context.Context, pod *corev1.Pod) error {
	tracking := s.Workloads.Tracking(pod)
	if tracking.Restart != nil {
		if err := s.API.PatchWorkloadStatus(ctx, pod.Namespace, *tracking.Restart); err != nil {
			return err
		}
	}
	if len(tracking.Finalizers) == 0 && len(tracking.Labels) == 0 {
		return nil
	}
	return s.API.PatchPod(ctx, pod, api.MetadataChange{RemoveFinalizers: tracking.Finalizers, RemoveLabels: tracking.Labels})
}
