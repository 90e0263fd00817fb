package kube

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// identity stays the same for a member's Pod, and is no other's.
func identity(a cluster.Attempt, h cluster.Handle) string {
	return cmp.Or(h.Pod.UID, h.Namespace+"/"+nameOf(a, h))
}

// remember keeps a member's Pod once it has ended or is being deleted. How it ended
// by itself is never replaced, since a Pod that is deleted may end in any way.
func (c *Cluster) remember(a cluster.Attempt, h cluster.Handle, pod *corev1.Pod) {
	if !finished(pod) && pod.DeletionTimestamp == nil {
		return
	}
	if known := c.remembered(a, h); known == nil || known.DeletionTimestamp != nil {
		c.departed.Add(identity(a, h), pod)
	}
}

func (c *Cluster) remembered(a cluster.Attempt, h cluster.Handle) *corev1.Pod {
	known, _ := c.departed.Get(identity(a, h))
	pod, _ := known.(*corev1.Pod)
	return pod
}

// its drops a Pod that only has the member's name.
func its(h cluster.Handle, pod *corev1.Pod) *corev1.Pod {
	if pod == nil || h.Pod.UID != "" && h.Pod.UID != string(pod.UID) {
		return nil
	}
	return pod
}

func (c *Cluster) cached(a cluster.Attempt, h cluster.Handle) *corev1.Pod {
	return its(h, c.pods.Get(h.Namespace, nameOf(a, h)))
}

// read asks the API server for a member's Pod, and returns nil if it has none.
func (c *Cluster) read(ctx context.Context, a cluster.Attempt, h cluster.Handle) (*corev1.Pod, error) {
	pod, err := c.getPod(ctx, h.Namespace, nameOf(a, h))
	return its(h, pod), err
}

// find is read, if the cache does not have the Pod.
func (c *Cluster) find(ctx context.Context, a cluster.Attempt, h cluster.Handle) (*corev1.Pod, error) {
	if pod := c.cached(a, h); pod != nil {
		return pod, nil
	}
	return c.read(ctx, a, h)
}

// Observe holds back a member's end until its Services are gone and its devices are free too.
func (c *Cluster) Observe(ctx context.Context, a cluster.Attempt, members []cluster.Handle) (map[int]gang.Status, error) {
	statuses := make(map[int]gang.Status, len(members))
	for _, h := range members {
		if !h.Prepared {
			continue // its Pod may yet be created
		}
		pod, last := c.cached(a, h), c.remembered(a, h)
		if pod == nil && last == nil {
			var err error
			pod, err = c.read(ctx, a, h)
			if err != nil {
				return nil, err
			}
		}
		gone := pod == nil
		if gone || last != nil && last.DeletionTimestamp == nil {
			pod = last
		}
		status := c.status(h, pod, gone)
		if status.State.Ended() && (len(c.services.by(byPod, h.Namespace+"/"+nameOf(a, h))) > 0 || c.holdsDevices(a, pod)) {
			status = living(pod)
		}
		statuses[h.Rank] = status
	}
	return statuses, nil
}

// Alive includes Pods that were created and never bound.
func (c *Cluster) Alive(context.Context) (map[cluster.Attempt][]cluster.Handle, error) {
	alive := map[cluster.Attempt][]cluster.Handle{}
	for _, attempt := range c.pods.GetIndexer().ListIndexFuncValues(byAttempt) {
		for _, pod := range c.pods.by(byAttempt, attempt) {
			if a, h, _ := c.member(pod); !finished(pod) {
				alive[a] = append(alive[a], h)
			}
		}
	}
	return alive, nil
}

// Watch follows members' Pods, Services and resource claims.
func (c *Cluster) Watch(ctx context.Context, changed func(cluster.Attempt)) error {
	return follow(ctx,
		c.pods.on(func(old, now *corev1.Pod) {
			// A Pod's creation and its Binding are no news.
			if pod := cmp.Or(now, old); now == nil || pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodPending || waitingError(pod) != nil {
				if a, _, ok := c.member(pod); ok {
					changed(a)
				}
			}
		}),
		c.services.onEach(func(s *corev1.Service) {
			if a, ok := cluster.ParseAttempt(s.Annotations[annotationAttempt]); ok {
				changed(a)
			}
		}),
		c.resourceClaims.on(func(old, now *resourcev1.ResourceClaim) {
			if a, ok := c.reserver(old); ok && (now == nil || len(now.Status.ReservedFor) < len(old.Status.ReservedFor)) {
				changed(a)
			}
		}),
	)
}
