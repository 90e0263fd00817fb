package progress

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

const (
	// eventLifetime is a little under the hour for which an API server keeps Events by default.
	eventLifetime = 50 * time.Minute
	// listsPerTimeout is how often a namespace's Events may be listed for one attempt, in each start timeout.
	listsPerTimeout = 10
	listsRemembered = 1 << 10
)

// StallDetector finds the members whose Pods have stopped making progress. It is safe for concurrent use.
type StallDetector struct {
	client      *api.Client
	cache       *cache.Cache
	tracker     *Tracker
	clusterName string
	// lastListed maps a listKey to the time at which Events were last listed.
	lastListed *lru.Cache
}

type listKey struct {
	attempt   cluster.Attempt
	namespace string
}

// NewStallDetector returns the StallDetector of the cluster that has that name in gang records.
func NewStallDetector(client *api.Client, cached *cache.Cache, tracker *Tracker, clusterName string) *StallDetector {
	return &StallDetector{client: client, cache: cached, tracker: tracker, clusterName: clusterName, lastListed: lru.New(listsRemembered)}
}

// Stalls returns those of the ranks that have made no progress for the gang's start timeout.
// Listing Events is costly, so it lists them only for Pods whose time is up, and not on every call.
func (d *StallDetector) Stalls(ctx context.Context, r *gang.Record, ranks []int) ([]gang.Stall, error) {
	now := time.Now()
	pods := d.podsByRank(r)
	othersAreReady := allReadyFor(pods, r.Since, now) >= r.StartTimeout
	byNamespace := map[string]latestEvents{}
	var stalls []gang.Stall
	for _, rank := range ranks {
		if r.Members[rank].Expected && othersAreReady {
			stalls = append(stalls, gang.Stall{Rank: rank, Message: "its controller has not made its Pod, though the others are ready"})
		}
		pod := pods[rank]
		if !d.isOverdue(pod, r.StartTimeout, now) {
			continue
		}
		if err := d.listEventsIfDue(ctx, r, pod.Namespace, now, byNamespace); err != nil {
			return nil, err
		}
		latest, listed := byNamespace[pod.Namespace]
		if !listed {
			continue
		}
		if why := describeStall(pod, latest[pod.UID], d.tracker.idleTime(pod, now)); why != "" {
			stalls = append(stalls, gang.Stall{Rank: rank, Pod: r.Members[rank].Pod.UID, Message: why})
		}
	}
	return stalls, nil
}

func (d *StallDetector) podsByRank(r *gang.Record) map[int]*corev1.Pod {
	a := cluster.AttemptOf(r)
	pods := map[int]*corev1.Pod{}
	for _, h := range cluster.Handles(r, d.clusterName) {
		if pod := d.cache.MemberPod(a, h); pod != nil {
			pods[h.Rank] = pod
		}
	}
	return pods
}

// allReadyFor is how long every one of the Pods has been ready, counted from no earlier than since.
func allReadyFor(pods map[int]*corev1.Pod, since, now time.Time) time.Duration {
	for _, pod := range pods {
		ready := inspect.Condition(pod, corev1.PodReady)
		if ready.Status != corev1.ConditionTrue {
			return 0
		}
		if ready.LastTransitionTime.After(since) {
			since = ready.LastTransitionTime.Time
		}
	}
	return now.Sub(since)
}

// isOverdue reports whether a Pod has made no progress for the timeout, and is not running an init container. The Pod may be nil.
func (d *StallDetector) isOverdue(pod *corev1.Pod, timeout time.Duration, now time.Time) bool {
	return pod != nil && d.tracker.idleTime(pod, now) >= timeout && !isInitializing(pod)
}

// isInitializing reports whether an init container is running, or a sidecar is running and is not yet ready.
func isInitializing(pod *corev1.Pod) bool {
	isAtWork := func(container corev1.ContainerStatus) bool { return container.State.Running != nil && !container.Ready }
	return inspect.FailingContainer(pod) == nil && slices.ContainsFunc(pod.Status.InitContainerStatuses, isAtWork)
}

// latestEvents has, by the UID of each Pod, the latest Event from the Pod's kubelet.
type latestEvents map[types.UID]*corev1.Event

// listEventsIfDue adds a namespace to byNamespace, unless it is there already or was listed for the attempt a short while ago.
func (d *StallDetector) listEventsIfDue(
	ctx context.Context, r *gang.Record, namespace string, now time.Time, byNamespace map[string]latestEvents,
) error {
	if byNamespace[namespace] != nil {
		return nil
	}
	key := listKey{attempt: cluster.AttemptOf(r), namespace: namespace}
	if last, ok := d.lastListed.Get(key); ok && now.Sub(last.(time.Time)) < r.StartTimeout/listsPerTimeout {
		return nil
	}
	d.lastListed.Add(key, now)
	list, err := d.client.ListKubeletEvents(ctx, namespace)
	if err != nil {
		return err
	}
	// Timestamps are in whole seconds. The name breaks a tie, because it ends in the Event's first time, in nanoseconds.
	slices.SortFunc(list, func(a, b *corev1.Event) int {
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	latest := latestEvents{}
	for _, event := range list {
		latest[event.InvolvedObject.UID] = event
	}
	byNamespace[namespace] = latest
	return nil
}

// describeStall says why a Pod does not start. It returns "" if the Pod may still be making progress.
//
// It needs the kubelet's latest Event for the Pod, which may be nil. A Pod's status is not updated
// during an image pull, and looks the same for a pull as for a volume that will not mount.
func describeStall(pod *corev1.Pod, latest *corev1.Event, idle time.Duration) string {
	failing := inspect.FailingContainer(pod)
	switch {
	case latest != nil && latest.Reason == "Pulling":
		return ""
	case latest == nil && len(inspect.Containers(pod)) == 0:
		return "its kubelet has not reported on it"
	case latest == nil && idle > eventLifetime:
		return "" // An error would have repeated its Event, so this may be a pull whose Event has expired.
	case failing != nil:
		return describeError(failing)
	case latest != nil && latest.Type == corev1.EventTypeWarning:
		return latest.Reason + ": " + latest.Message
	case latest == nil && inspect.Condition(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionFalse:
		return "its kubelet has not made its sandbox"
	default:
		return ""
	}
}
