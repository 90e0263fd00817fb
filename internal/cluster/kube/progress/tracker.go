package progress

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// missingImageWait lets the kubelet ask three times for an image that the registry says it lacks.
const missingImageWait = 45 * time.Second

// These are the stages of a starting container, in order. Its first error is a stage, so that
// after a long pull the kubelet's retries still get the whole start timeout.
const (
	stageCreating = iota
	stageWaitingAfterError
	stageRunning
	stageCrashed
	stageCompleted
)

// Tracker remembers when each starting Pod last made progress. It is safe for concurrent use.
// A Pod's status has no such time, so a process that has just started counts from its own start.
type Tracker struct {
	// pods maps the UID of each starting Pod to its milestone.
	pods *lru.Cache
}

// milestone is the furthest that a Pod has got.
type milestone struct {
	// stages is the sum of the stages of its containers.
	stages    int
	reachedAt time.Time
}

// NewTracker returns a Tracker that knows no Pod.
func NewTracker() *Tracker { return &Tracker{pods: lru.New(2 * model.MaxSize)} }

// Record must be called with each version of a member's Pod.
func (t *Tracker) Record(pod *corev1.Pod, now time.Time) {
	if pod.Status.Phase != corev1.PodPending || !inspect.Bound(pod) {
		t.pods.Remove(pod.UID)
		return
	}
	stages := 0
	for _, container := range inspect.Containers(pod) {
		stages += stageOf(container)
	}
	if known, ok := t.pods.Get(pod.UID); !ok || known.(milestone).stages < stages {
		t.pods.Add(pod.UID, milestone{stages: stages, reachedAt: now})
	}
}

func stageOf(container corev1.ContainerStatus) int {
	end := container.State.Terminated
	switch {
	case end != nil && end.ExitCode == 0:
		return stageCompleted
	case end != nil || container.RestartCount > 0 || container.LastTerminationState.Terminated != nil:
		return stageCrashed
	case container.State.Running != nil:
		return stageRunning
	case inspect.WaitsAfterError(container):
		return stageWaitingAfterError
	default:
		return stageCreating
	}
}

// idleTime is how long a starting Pod has made no progress. It is zero for any other Pod.
func (t *Tracker) idleTime(pod *corev1.Pod, now time.Time) time.Duration {
	known, ok := t.pods.Get(pod.UID)
	if !ok {
		return 0
	}
	return now.Sub(known.(milestone).reachedAt)
}

// PermanentImageError returns the kubelet's message if one of the Pod's images can never be pulled, and otherwise "".
func (t *Tracker) PermanentImageError(pod *corev1.Pod, now time.Time) string {
	container := inspect.FailingContainer(pod)
	if container == nil {
		return ""
	}
	switch waiting := container.State.Waiting; waiting.Reason {
	case "InvalidImageName", "ErrImageNeverPull":
		return describeError(container)
	case "ErrImagePull", "ImagePullBackOff":
		if saysImageIsMissing(waiting.Message) && t.idleTime(pod, now) >= missingImageWait {
			return describeError(container)
		}
	}
	return ""
}

func saysImageIsMissing(message string) bool {
	fromContainerd := strings.Contains(message, "code = NotFound") || strings.HasSuffix(message, ": not found")
	fromCRIO := strings.Contains(message, "manifest unknown")
	return fromContainerd || fromCRIO
}

// describeError is for a container that waits after an error.
func describeError(container *corev1.ContainerStatus) string {
	return fmt.Sprintf("container %s: %s: %s", container.Name, container.State.Waiting.Reason, container.State.Waiting.Message)
}
