package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// missing is Armada's wording, which people search for.
const missing = "Pod is unexpectedly missing in Kubernetes"

// deadlineExceeded is the kubelet's reason for ending a Pod at its activeDeadlineSeconds.
const deadlineExceeded = "DeadlineExceeded"

// status says what has become of a member. If its Pod is gone, pod is the last
// that was seen of it, or nil.
func (c *Cluster) status(h cluster.Handle, pod *corev1.Pod, gone bool) gang.Status {
	adopted := h.Pod.UID != ""
	switch {
	case pod != nil && pod.DeletionTimestamp == nil && finished(pod):
		return ended(pod)
	case !gone && !finished(pod):
		status := living(pod)
		status.Leaving = adopted && pod.DeletionTimestamp != nil && !h.Stopping
		if why := c.progress.hopeless(pod, time.Now()); why != "" && !status.Started {
			status.Reason, status.Message = events.ReasonStartFailed, why
		}
		return status
	}

	status, cause := gang.Status{State: events.MemberStopped, EndedAt: time.Now().UTC()}, ""
	if pod != nil {
		end := ended(pod)
		status.Started, status.StartedAt, status.ExitCode = end.Started, end.StartedAt, end.ExitCode
		if disruption := condition(pod, corev1.DisruptionTarget); disruption != nil && disruption.Status == corev1.ConditionTrue {
			cause = ": " + cmp.Or(disruption.Message, disruption.Reason)
		}
	}
	if node := c.nodes.Get("", h.Node); node == nil {
		cause = ": its node is gone"
	} else if !silentSince(node).IsZero() {
		cause = ": its node has stopped reporting"
	}
	switch {
	case h.Stopping:
	case adopted && cause == "":
		status.Reason, status.Message = events.ReasonWithdrawn, "its Pod was deleted"
	default:
		status.State, status.Reason, status.Message = events.MemberFailed, events.ReasonMemberLost, missing+cause
	}
	return status
}

// living is the status of a member that has not ended. Its Pod may be nil.
func living(pod *corev1.Pod) gang.Status {
	if pod != nil && started(pod) {
		return gang.Status{State: events.MemberRunning, Started: true, StartedAt: startOf(pod)}
	}
	return gang.Status{State: events.MemberPending}
}

// startOf is when the last of a Pod's containers started, or zero if its status does not say.
func startOf(pod *corev1.Pod) (last time.Time) {
	for _, s := range pod.Status.ContainerStatuses {
		var at time.Time
		if s.State.Running != nil {
			at = s.State.Running.StartedAt.UTC()
		} else if s.State.Terminated != nil {
			at = s.State.Terminated.StartedAt.UTC()
		}
		if at.After(last) {
			last = at
		}
	}
	return last
}

// started reports whether the Pod got past its init containers, and ran one of its own.
func started(pod *corev1.Pod) bool {
	switch pod.Status.Phase {
	case corev1.PodRunning, corev1.PodSucceeded:
		return true
	case corev1.PodFailed:
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
			end := s.State.Terminated
			return s.State.Running != nil || end != nil && end.Reason != "StartError" && end.Reason != "ContainerStatusUnknown"
		})
	}
	return false
}

// ended is the status of a Pod that has ended by itself.
func ended(pod *corev1.Pod) gang.Status {
	status := gang.Status{State: events.MemberFailed, Started: started(pod), StartedAt: startOf(pod),
		Message: strings.Trim(pod.Status.Reason+": "+pod.Status.Message, ": ")}
	// Sidecars are killed once the rest have ended, so their exits come last.
	var blamed *corev1.ContainerStateTerminated
	for _, s := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		end := s.State.Terminated
		if end == nil {
			continue
		}
		if end.FinishedAt.After(status.EndedAt) {
			status.EndedAt = end.FinishedAt.UTC()
		}
		if end.ExitCode != 0 && (blamed == nil || end.FinishedAt.Before(&blamed.FinishedAt)) {
			blamed = end
			if pod.Status.Reason == "" && (end.Reason != "Error" || end.Message != "" || !status.Started) {
				status.Message = strings.Trim(fmt.Sprintf("container %s: %s: %s", s.Name, end.Reason, end.Message), ": ")
			}
		}
	}
	if status.EndedAt.IsZero() {
		status.EndedAt = time.Now().UTC()
	}
	if blamed != nil {
		status.ExitCode = new(int(blamed.ExitCode))
	}

	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		status.State, status.ExitCode, status.Message = events.MemberSucceeded, new(0), ""
	case rejected(pod):
		status.Reason = events.ReasonLostRace
	case pod.Status.Reason == deadlineExceeded:
		status.Reason = events.ReasonTimeLimitExceeded
	case condition(pod, corev1.DisruptionTarget) != nil && condition(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue:
		status.Reason = events.ReasonMemberLost // evicted by its kubelet, or its node was shut down
	}
	return status
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return &pod.Status.Conditions[i]
	}
	return nil
}
