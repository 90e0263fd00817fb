package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

const (
	// missingImageWait lets the kubelet ask three times for an image that its registry says it lacks.
	missingImageWait = 45 * time.Second
	// eventsLast is a little under the hour for which an API server keeps Events by default.
	eventsLast = 50 * time.Minute
)

// progress remembers when each starting Pod last got further. A Pod's status has no
// time for that, so a process that has just started counts from its own start.
type progress struct{ pods, eventsRead *lru.Cache }

// advance is how far a Pod has got, and since when.
type advance struct {
	steps int
	since time.Time
}

func newProgress() *progress {
	return &progress{pods: lru.New(2 * model.MaxSize), eventsRead: lru.New(1 << 10)}
}

func (p *progress) note(pod *corev1.Pod, now time.Time) {
	if pod.Status.Phase != corev1.PodPending || pod.Spec.NodeName == "" {
		p.pods.Remove(pod.UID)
		return
	}
	if known, ok := p.pods.Get(pod.UID); !ok || known.(advance).steps < steps(pod) {
		p.pods.Add(pod.UID, advance{steps(pod), now})
	}
}

// idle is how long the Pod has got no further.
func (p *progress) idle(pod *corev1.Pod, now time.Time) time.Duration {
	known, ok := p.pods.Get(pod.UID)
	if !ok {
		return 0
	}
	return now.Sub(known.(advance).since)
}

// steps counts what each container has been through. Its first error is a step, so
// that after a long pull the kubelet's retries still get the whole start timeout.
func steps(pod *corev1.Pod) (n int) {
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch end := s.State.Terminated; {
		case end != nil && end.ExitCode == 0:
			n += 4
		case end != nil || s.RestartCount > 0 || s.LastTerminationState.Terminated != nil:
			n += 3
		case s.State.Running != nil:
			n += 2
		case failing(s):
			n++
		}
	}
	return n
}

func failing(s corev1.ContainerStatus) bool {
	waiting := s.State.Waiting
	return waiting != nil && waiting.Reason != "" && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing"
}

// waitingError is the first container that waits after an error, or nil.
func waitingError(pod *corev1.Pod) *corev1.ContainerStatus {
	all := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	if i := slices.IndexFunc(all, failing); i >= 0 {
		return &all[i]
	}
	return nil
}

func describeError(s *corev1.ContainerStatus) string {
	return fmt.Sprintf("container %s: %s: %s", s.Name, s.State.Waiting.Reason, s.State.Waiting.Message)
}

// hopeless is the kubelet's message for an image that can never be pulled, or empty.
func (p *progress) hopeless(pod *corev1.Pod, now time.Time) string {
	s := waitingError(pod)
	if s == nil {
		return ""
	}
	switch waiting := s.State.Waiting; waiting.Reason {
	case "InvalidImageName", "ErrImageNeverPull":
		return describeError(s)
	case "ErrImagePull", "ImagePullBackOff":
		// The first two are containerd's words, and the last CRI-O's.
		missing := strings.Contains(waiting.Message, "code = NotFound") || strings.HasSuffix(waiting.Message, ": not found") ||
			strings.Contains(waiting.Message, "manifest unknown")
		if missing && p.idle(pod, now) >= missingImageWait {
			return describeError(s)
		}
	}
	return ""
}

// Stalls reads Events only for Pods whose time is up, and only now and then, since that is costly.
func (c *Cluster) Stalls(ctx context.Context, r *gang.Record, ranks []int) (stalls []gang.Stall, err error) {
	a, now := cluster.AttemptOf(r), time.Now()
	pods := map[int]*corev1.Pod{}
	for _, h := range cluster.Handles(r, c.name) {
		if pod := c.cached(a, h); pod != nil {
			pods[h.Rank] = pod
		}
	}
	othersReady := readyFor(pods, r.Since, now) >= r.StartTimeout
	latest := map[string]map[types.UID]*corev1.Event{} // by namespace
	for _, rank := range ranks {
		m, pod := &r.Members[rank], pods[rank]
		if m.Expected && othersReady {
			stalls = append(stalls, gang.Stall{Rank: rank, Message: "its controller has not made its Pod, though the others are ready"})
		}
		if pod == nil || c.progress.idle(pod, now) < r.StartTimeout || initializing(pod) {
			continue
		}
		if latest[pod.Namespace] == nil {
			if !c.progress.mayReadEvents(a, pod.Namespace, now, r.StartTimeout/10) {
				continue
			}
			latest[pod.Namespace], err = c.latestFromKubelets(ctx, pod.Namespace)
			if err != nil {
				return nil, err
			}
		}
		if why := stallOf(pod, latest[pod.Namespace][pod.UID], c.progress.idle(pod, now)); why != "" {
			stalls = append(stalls, gang.Stall{Rank: rank, Pod: m.Pod.UID, Message: why})
		}
	}
	return stalls, nil
}

// mayReadEvents is true once in each pause, for an attempt's Pods in a namespace.
func (p *progress) mayReadEvents(a cluster.Attempt, namespace string, now time.Time, pause time.Duration) bool {
	key := namespace + "/" + a.String()
	if last, ok := p.eventsRead.Get(key); ok && now.Sub(last.(time.Time)) < pause {
		return false
	}
	p.eventsRead.Add(key, now)
	return true
}

// readyFor is how long all the Pods have been ready, counted from no earlier than since.
func readyFor(pods map[int]*corev1.Pod, since, now time.Time) time.Duration {
	for _, pod := range pods {
		ready := condition(pod, corev1.PodReady)
		if ready == nil || ready.Status != corev1.ConditionTrue {
			return 0
		}
		if ready.LastTransitionTime.After(since) {
			since = ready.LastTransitionTime.Time
		}
	}
	return now.Sub(since)
}

// initializing reports whether an init container runs, or a sidecar that is not yet ready.
func initializing(pod *corev1.Pod) bool {
	return waitingError(pod) == nil &&
		slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil && !s.Ready })
}

// stallOf says why a Pod does not start, or is empty if it may be at work.
//
// It needs the kubelet's latest Event, or nil, because a Pod's status is not updated
// during a pull, and does not tell one from a volume that will not mount.
func stallOf(pod *corev1.Pod, latest *corev1.Event, idle time.Duration) string {
	failed, sandbox := waitingError(pod), condition(pod, corev1.PodReadyToStartContainers)
	switch {
	case latest != nil && latest.Reason == "Pulling":
		return ""
	case len(pod.Status.InitContainerStatuses)+len(pod.Status.ContainerStatuses) == 0 && latest == nil:
		return "its kubelet has not reported on it"
	case latest == nil && idle > eventsLast:
		return "" // errors repeat their Events, and a pull's has expired
	case failed != nil:
		return describeError(failed)
	case latest != nil && latest.Type == corev1.EventTypeWarning:
		return latest.Reason + ": " + latest.Message
	case latest == nil && sandbox != nil && sandbox.Status == corev1.ConditionFalse:
		return "its kubelet has not made its sandbox"
	}
	return ""
}

// latestFromKubelets has each Pod's latest Event from its kubelet.
func (c *Cluster) latestFromKubelets(ctx context.Context, namespace string) (map[types.UID]*corev1.Event, error) {
	var list corev1.EventList
	if err := do(ctx, c.core.Get().Namespace(namespace).Resource("events").Param("fieldSelector", "source=kubelet")).Into(&list); err != nil {
		return nil, err
	}
	// Times are whole seconds. An Event's name ends in its first time, in nanoseconds.
	slices.SortFunc(list.Items, func(a, b corev1.Event) int {
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	latest := map[types.UID]*corev1.Event{}
	for i := range list.Items {
		latest[list.Items[i].InvolvedObject.UID] = &list.Items[i]
	}
	return latest, nil
}
