package workloads

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/reconcile"
)

// claimsDelay is how long changes to claims are collected before their users are looked up.
// Claims change often, and the lookup is costly.
const claimsDelay = 50 * time.Millisecond

// Watch calls changed for each workload, and again whenever the workload may have changed, until ctx ends.
// When a workload is deleted or replaced, changed is called for the old workload, and then for whatever has its name.
func (h *Host) Watch(ctx context.Context, changed func(events.Workload)) error {
	if h.Reader.Config.SubmittedOnly {
		return cache.Watch(ctx)
	}
	n := &notifier{reader: h.Reader, changed: changed, last: map[workload.Key]events.Workload{}}
	// The oldest Pods go first, so that gangs that have yet to be made get their places in line in that order.
	for _, pod := range h.waitingPodsByAge() {
		n.notify(h.Reader.Workload(pod))
	}

	namespaces := reconcile.New[string](ctx)
	notifyClaimUsers := namespaces.Workers(h.Log, 1, func(_ context.Context, namespace string) error {
		n.notify(h.waitingWithClaims(namespace)...)
		return nil
	})
	go func() { _ = notifyClaimUsers(ctx) }() // The loop always returns nil.

	claimWatchers := claims.Watchers(h.Cache, func(namespace string) { namespaces.AddAfter(namespace, claimsDelay) })
	podWatcher := h.Cache.Pods.OnChange(func(before, after *corev1.Pod) {
		n.notify(h.affectedByPod(before, after)...)
	})
	objectWatchers := h.Cache.OnWorkloadChange(func(before, after *unstructured.Unstructured) {
		n.notify(h.affectedByObject(cmp.Or(after, before))...)
	})
	return cache.Watch(ctx, slices.Concat(claimWatchers, []cache.Watcher{podWatcher}, objectWatchers)...)
}

// notifier turns the key of a workload, which has no UID, into calls of changed. It makes one call at a time.
type notifier struct {
	reader  workload.Reader
	changed func(events.Workload)

	mu sync.Mutex
	// last has the workload that each key stood for when changed was last called.
	last map[workload.Key]events.Workload
}

func (n *notifier) notify(keys ...workload.Key) {
	for _, key := range keys {
		n.notifyOne(key)
	}
}

func (n *notifier) notifyOne(key workload.Key) {
	n.mu.Lock()
	defer n.mu.Unlock()
	current := n.reader.Identify(key)
	if previous, ok := n.last[key]; ok && previous != current {
		n.changed(previous)
	}
	if current.UID == "" || key.HasFixedUID() {
		delete(n.last, key)
	} else {
		n.last[key] = current
	}
	n.changed(current)
}

func (h *Host) waitingPodsByAge() []*corev1.Pod {
	waiting := slices.DeleteFunc(h.Cache.Pods.All(), func(pod *corev1.Pod) bool { return !h.Cache.WaitsForMuster(pod) })
	slices.SortFunc(waiting, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return waiting
}

// waitingWithClaims returns the workloads of a namespace that have a waiting Pod with claims. The namespace "" means all.
func (h *Host) waitingWithClaims(namespace string) []workload.Key {
	keys := sets.New[workload.Key]()
	for _, pod := range h.Cache.PodsWaitingWithClaims() {
		if namespace == metav1.NamespaceAll || pod.Namespace == namespace {
			keys.Insert(h.Reader.Workload(pod))
		}
	}
	return keys.UnsortedList()
}

// affectedByObject returns the workloads that a change to a Job, a PodGroup or the like may alter.
func (h *Host) affectedByObject(object *unstructured.Unstructured) []workload.Key {
	var keys []workload.Key
	for _, key := range h.Reader.AffectedByObject(object) {
		if h.Reader.Cluster.Kubernetes.Covers(key.Namespace) {
			keys = append(keys, key)
		}
	}
	return keys
}

// affectedByPod returns the workloads that a change to a Pod may alter.
func (h *Host) affectedByPod(before, after *corev1.Pod) []workload.Key {
	if h.isRoutineMemberUpdate(before, after) {
		return nil
	}
	var keys []workload.Key
	for _, pod := range []*corev1.Pod{before, after} {
		if pod == nil || marks.Created(pod) {
			continue
		}
		for _, key := range h.Reader.AffectedByPod(pod) {
			if slices.Contains(keys, key) {
				continue
			}
			// Another scheduler's Pod matters only in a workload that also has Pods that ask for Muster.
			if h.Cache.AsksForMuster(pod) || h.asksForMuster(key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// isRoutineMemberUpdate reports whether the Pod is a live member of its gang, so that the change alters no roster.
// The Binding of a Pod in a scheduling group is an exception: it may let the other groups of a composite start.
func (h *Host) isRoutineMemberUpdate(before, after *corev1.Pod) bool {
	if before == nil || after == nil || before.UID != after.UID {
		return false
	}
	isLiveMember := !inspect.FinishedOrDeleted(after) && h.Reader.Objects.BoundFor(after) != ""
	justBoundInGroup := !inspect.Bound(before) && after.Spec.SchedulingGroup != nil
	return isLiveMember && !justBoundInGroup
}

// asksForMuster reports whether any Pod of the workload, or of one of its parts, asks for Muster.
func (h *Host) asksForMuster(key workload.Key) bool {
	if h.Cache.HasPodAskingForMuster(key) {
		return true
	}
	return slices.ContainsFunc(h.Cache.WorkloadParts(key), func(part *unstructured.Unstructured) bool {
		return h.Cache.HasPodAskingForMuster(workload.KeyOfObject(part))
	})
}
