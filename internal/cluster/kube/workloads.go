package kube

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/workload"
)

// objects shows the caches to package workload.
type objects struct{ c *Cluster }

func (o objects) Object(resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured {
	return o.c.workloads[resource].get(namespace, name)
}

func (o objects) Pods(key workload.Key) []*corev1.Pod { return o.c.pods.by(byWorkload, key.String()) }

func (o objects) HeldFor(pod *corev1.Pod) string {
	if _, _, ok := o.c.member(pod); !ok {
		return ""
	}
	return pod.Annotations[annotationWorkloadUID]
}

func (o objects) Obstacle(pod *corev1.Pod) string { return o.c.volumeObstacle(pod) }

func workloadIndex(pod *corev1.Pod, listed bool) string {
	if !listed {
		return ""
	}
	return workload.Of(pod).String()
}

// Read works from the caches.
func (c *Cluster) Read(w events.Workload) workload.Reading { return c.reader.Read(w) }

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
		if last[key] = now; now.UID == "" {
			delete(last, key)
		}
		changed(now)
	}
	// Those that came first are first in line, if their gangs have yet to be made.
	waiting := slices.DeleteFunc(c.pods.all(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" || !c.asks(pod) })
	slices.SortFunc(waiting, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, pod := range waiting {
		touch(workload.Of(pod))
	}

	usersOf := func(namespace, claim string) {
		for _, key := range c.pods.GetIndexer().ListIndexFuncValues(byAsking) {
			pods := c.pods.by(byAsking, key)
			if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
				return pod.Namespace == namespace && pod.Spec.NodeName == "" && slices.Contains(claimNames(pod), claim)
			}) {
				touch(workload.Of(pods[0]))
			}
		}
	}
	watchers := []watcher{
		c.pods.on(func(old, now *corev1.Pod) {
			for _, key := range c.concerned(old, now) {
				touch(key)
			}
		}),
		c.claims.on(func(old, now *corev1.PersistentVolumeClaim) {
			usersOf(cmp.Or(now, old).Namespace, cmp.Or(now, old).Name)
		}),
		c.volumes.on(func(_, now *corev1.PersistentVolume) {
			if now != nil && now.Spec.ClaimRef != nil {
				usersOf(now.Spec.ClaimRef.Namespace, now.Spec.ClaimRef.Name)
			}
		}),
	}
	for _, i := range c.workloads {
		watchers = append(watchers, i.on(func(old, now *unstructured.Unstructured) {
			for _, key := range workload.Concerning(cmp.Or(now, old)) {
				if c.settings.Covers(key.Namespace) {
					touch(key)
				}
			}
		}))
	}
	return follow(ctx, watchers...)
}

// concerned are the workloads that a change to a Pod bears on.
func (c *Cluster) concerned(old, now *corev1.Pod) (keys []workload.Key) {
	if old != nil && now != nil && old.UID == now.UID && now.DeletionTimestamp == nil && !finished(now) && (objects{c}).HeldFor(now) != "" {
		return nil // its gang has it already
	}
	for _, pod := range []*corev1.Pod{old, now} {
		if pod == nil || created(pod) {
			continue
		}
		// Another scheduler's Pod matters only among Pods that ask for Muster.
		if key := workload.Of(pod); !slices.Contains(keys, key) && (c.asks(pod) || len(c.pods.by(byAsking, key.String())) > 0) {
			keys = append(keys, key)
		}
	}
	return keys
}
