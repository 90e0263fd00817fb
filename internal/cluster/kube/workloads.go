package kube

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/reconcile"
)

// objects shows the caches to package workload.
type objects struct{ c *Cluster }

func (o objects) Object(key workload.Key) *unstructured.Unstructured {
	if i := o.c.workloads[workload.Key{APIVersion: key.APIVersion, Kind: key.Kind}]; i != nil {
		return i.Get(key.Namespace, key.Name)
	}
	return nil
}

func (o objects) Parts(key workload.Key) (parts []*unstructured.Unstructured) {
	parent := key.String()
	for _, i := range o.c.workloads {
		parts = append(parts, i.by(byParent, parent)...)
	}
	return parts
}

func (o objects) Pod(namespace, name string) *corev1.Pod {
	if pod := o.c.pods.Get(namespace, name); pod != nil && !created(pod) {
		return pod
	}
	return nil
}

func (o objects) Node(name string) *corev1.Node { return o.c.nodes.Get("", name) }

func (o objects) Pods(key workload.Key) []*corev1.Pod { return o.c.pods.by(byWorkload, key.String()) }

func (o objects) HeldFor(pod *corev1.Pod) string {
	if _, _, ok := o.c.member(pod); !ok {
		return ""
	}
	return pod.Annotations[annotationWorkloadUID]
}

func (o objects) ReadClaims(pods []*corev1.Pod, roles []model.Role) {
	members := make([]claims.Member, len(pods))
	for i, pod := range pods {
		members[i] = claims.Member{Pod: pod, Role: &roles[i], Count: 1}
	}
	o.c.claims.Resolve(members)
}

func workloadIndex(pod *corev1.Pod, listed bool) string {
	if !listed {
		return ""
	}
	return workload.Of(pod).String()
}

// ReadWorkload works from the caches.
func (c *Cluster) ReadWorkload(w events.Workload, last *gang.Record) workload.Reading {
	reader, held := c.reader, last.HeldPods()
	// Strays can join a gang that has started, or take the place of one that holds no room.
	if last.FullyBound() || !last.HoldsRoom() {
		reader.Stray = func(pod *corev1.Pod) bool { return !held[string(pod.UID)] && !last.GaveUp(0, 0, string(pod.UID)) }
	}
	if !last.State.Final() {
		reader.GangQueue = last.Queue
	}
	reading := reader.Read(w)
	if len(reading.Roster.Strays) > 0 {
		reading.Roster.StraysOf = last.Attempt
	}
	return reading
}

// WatchWorkloads tells of a workload that has gone or been replaced, as well as of its successor.
func (c *Cluster) WatchWorkloads(ctx context.Context, changed func(events.Workload)) error {
	if c.config.SubmittedOnly {
		return follow(ctx)
	}
	var mu sync.Mutex
	last := map[workload.Key]events.Workload{}
	touch := func(key workload.Key) {
		mu.Lock()
		defer mu.Unlock()
		now := c.reader.Identify(key)
		if before, ok := last[key]; ok && before != now {
			changed(before)
		}
		last[key] = now
		if now.UID == "" {
			delete(last, key)
		}
		changed(now)
	}
	// Those that came first are first in line, if their gangs have yet to be made.
	waiting := slices.DeleteFunc(c.pods.All(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" || !c.asks(pod) })
	slices.SortFunc(waiting, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, pod := range waiting {
		touch(c.reader.Workload(pod))
	}

	// Claims change far more often than it is worth looking for their users.
	namespaces := reconcile.New[string](ctx)
	go func() {
		_ = namespaces.Follow(c.log, 1, func(_ context.Context, namespace string) error { // it has no error to give
			for _, key := range c.withClaims(namespace) {
				touch(key)
			}
			return nil
		})(ctx)
	}()
	watchers := append(c.claimWatchers(func(namespace string) { namespaces.AddAfter(namespace, claimsGather) }),
		c.pods.on(func(old, now *corev1.Pod) {
			for _, key := range c.concerned(old, now) {
				touch(key)
			}
		}))
	for _, i := range c.workloads {
		watchers = append(watchers, i.on(func(old, now *unstructured.Unstructured) {
			for _, key := range c.reader.Concerning(cmp.Or(now, old)) {
				if c.settings.Covers(key.Namespace) {
					touch(key)
				}
			}
		}))
	}
	return follow(ctx, watchers...)
}

// claimsGather is how long changes to claims are left to gather.
const claimsGather = 50 * time.Millisecond

// withClaims are the workloads that have a waiting Pod with claims, in a namespace or in all.
func (c *Cluster) withClaims(namespace string) []workload.Key {
	keys := sets.New[workload.Key]()
	for _, pod := range c.pods.by(byClaims, waitsWithClaims) {
		if namespace == "" || pod.Namespace == namespace {
			keys.Insert(c.reader.Workload(pod))
		}
	}
	return keys.UnsortedList()
}

// concerned are the workloads that a change to a Pod bears on.
func (c *Cluster) concerned(old, now *corev1.Pod) (keys []workload.Key) {
	// A Binding in a composite may let its other groups start.
	if old != nil && now != nil && old.UID == now.UID && now.DeletionTimestamp == nil && !finished(now) && (objects{c}).HeldFor(now) != "" &&
		(old.Spec.NodeName != "" || now.Spec.SchedulingGroup == nil) {
		return nil // its gang has it already
	}
	for _, pod := range []*corev1.Pod{old, now} {
		if pod == nil || created(pod) {
			continue
		}
		for _, key := range c.reader.ConcerningPod(pod) {
			// Another scheduler's Pod matters only among Pods that ask for Muster.
			if !slices.Contains(keys, key) && (c.asks(pod) || c.anyAsks(key)) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

func (c *Cluster) anyAsks(key workload.Key) bool {
	asks := func(key workload.Key) bool { return len(c.pods.by(byAsking, key.String())) > 0 }
	return asks(key) || slices.ContainsFunc(objects{c}.Parts(key), func(part *unstructured.Unstructured) bool { return asks(workload.KeyOfObject(part)) })
}
