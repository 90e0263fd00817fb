package members

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/cluster/kube/progress"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// podMissing is Armada's wording, which people search for.
const podMissing = "Pod is unexpectedly missing in Kubernetes"

// observation is what the cluster shows of one member.
type observation struct {
	member cluster.Handle
	// gone says that the member's Pod does not exist. pod is then the last version that was seen, or nil.
	gone bool
	pod  *corev1.Pod
	// node is nil if the member's node is gone.
	node *corev1.Node
}

func (o observation) status(tracker *progress.Tracker) gang.Status {
	if finishedByItself(o.pod) {
		return exitStatus(o.pod)
	}
	if o.gone || inspect.Finished(o.pod) {
		return o.deletedStatus()
	}
	live := liveStatus(o.pod)
	live.Leaving = marks.HasAdoptedPod(o.member) && o.pod.DeletionTimestamp != nil && !o.member.Stopping
	if why := tracker.PermanentImageError(o.pod, time.Now()); why != "" && !live.Started {
		live.Reason = events.ReasonStartFailed
		live.Message = why
	}
	return live
}

// deletedStatus is the status of a member that ended because its Pod was deleted, by Muster or by anything else.
func (o observation) deletedStatus() gang.Status {
	deleted := gang.Status{State: events.MemberStopped, EndedAt: time.Now().UTC()}
	if o.pod != nil {
		exit := exitStatus(o.pod)
		deleted.Started = exit.Started
		deleted.StartedAt = exit.StartedAt
		deleted.ExitCode = exit.ExitCode
	}
	if o.member.Stopping {
		return deleted
	}
	cause, disrupted := o.disruption()
	if !disrupted && marks.HasAdoptedPod(o.member) {
		deleted.Reason = events.ReasonWithdrawn
		deleted.Message = "its Pod was deleted"
		return deleted
	}
	deleted.State = events.MemberFailed
	deleted.Reason = events.ReasonMemberLost
	deleted.Message = podMissing
	if disrupted {
		deleted.Message += ": " + cause
	}
	return deleted
}

// disruption says why the Pod was deleted, if the cause was the loss of its node or an eviction.
func (o observation) disruption() (cause string, disrupted bool) {
	switch {
	case o.node == nil:
		return "its node is gone", true
	case inspect.Silent(o.node):
		return "its node has stopped reporting", true
	case o.pod != nil && isDisruptionTarget(o.pod):
		condition := inspect.Condition(o.pod, corev1.DisruptionTarget)
		return cmp.Or(condition.Message, condition.Reason), true
	default:
		return "", false
	}
}

func isDisruptionTarget(pod *corev1.Pod) bool {
	return inspect.Condition(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue
}

// liveStatus is the status of a member that has not ended. The Pod may be nil.
func liveStatus(pod *corev1.Pod) gang.Status {
	if pod != nil && inspect.Started(pod) {
		return gang.Status{State: events.MemberRunning, Started: true, StartedAt: startTime(pod)}
	}
	return gang.Status{State: events.MemberPending}
}

// exitStatus is the status of a member whose Pod has finished by itself.
func exitStatus(pod *corev1.Pod) gang.Status {
	exit := gang.Status{Started: inspect.Started(pod), StartedAt: startTime(pod), EndedAt: lastContainerExit(pod)}
	if exit.EndedAt.IsZero() {
		exit.EndedAt = time.Now().UTC()
	}
	if pod.Status.Phase == corev1.PodSucceeded {
		exit.State = events.MemberSucceeded
		exit.ExitCode = new(0)
		return exit
	}
	exit.State = events.MemberFailed
	exit.Reason = failureReason(pod)
	exit.ExitCode, exit.Message = describeFailure(pod)
	return exit
}

// failureReason is empty for a failure of the member's own.
func failureReason(pod *corev1.Pod) events.Reason {
	switch {
	case inspect.Refused(pod):
		return events.ReasonLostRace
	case pod.Status.Reason == inspect.ReasonDeadlineExceeded:
		return events.ReasonTimeLimitExceeded
	case isDisruptionTarget(pod):
		return events.ReasonMemberLost // The kubelet evicted the Pod, or the node was shut down.
	default:
		return ""
	}
}

// describeFailure returns the exit code of the container that failed first, or nil, and a message that may be empty.
// The first failure is the cause: sidecars are killed once the other containers have ended, so their exits come last.
func describeFailure(pod *corev1.Pod) (exitCode *int, message string) {
	message = strings.Trim(pod.Status.Reason+": "+pod.Status.Message, ": ")
	var first *corev1.ContainerStateTerminated
	for _, container := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		end := container.State.Terminated
		if end == nil || end.ExitCode == 0 {
			continue
		}
		if first != nil && !end.FinishedAt.Before(&first.FinishedAt) {
			continue
		}
		first = end
		exitCode = new(int(end.ExitCode))
		// The Pod's own reason is preferred. The plain "Error" of a member that ran adds nothing to its exit code.
		isPlainError := end.Reason == "Error" && end.Message == "" && inspect.Started(pod)
		if pod.Status.Reason == "" && !isPlainError {
			message = strings.Trim(fmt.Sprintf("container %s: %s: %s", container.Name, end.Reason, end.Message), ": ")
		}
	}
	return exitCode, message
}

// startTime is when the last of a Pod's main containers started, or zero if the Pod's status does not say.
func startTime(pod *corev1.Pod) time.Time {
	var last time.Time
	for _, container := range pod.Status.ContainerStatuses {
		switch state := container.State; {
		case state.Running != nil:
			last = later(last, state.Running.StartedAt.UTC())
		case state.Terminated != nil:
			last = later(last, state.Terminated.StartedAt.UTC())
		}
	}
	return last
}

// lastContainerExit is when the last of a Pod's containers ended, or zero if none has.
func lastContainerExit(pod *corev1.Pod) time.Time {
	var last time.Time
	for _, container := range inspect.Containers(pod) {
		if end := container.State.Terminated; end != nil {
			last = later(last, end.FinishedAt.UTC())
		}
	}
	return last
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
