package kube

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/reconcile"
)

const (
	tidiers = 4
	// recheck is how often a Pod that is old enough to go asks whether its attempt is over.
	recheck = 10 * time.Second
)

// CleanUp follows members' Pods until ctx ends. It excuses those that a kubelet refuses, deletes their Services as they end,
// gives them up if their node has long been silent, and deletes those that Muster
// created once their logs have been kept for long enough.
func (c *Cluster) CleanUp(ctx context.Context, live cluster.Live) error {
	loops, ctx := errgroup.WithContext(ctx)
	queue := reconcile.New[cache.ObjectName](ctx)
	tidying := queue.Follow(c.log, tidiers, func(ctx context.Context, name cache.ObjectName) error {
		again, err := c.tidy(ctx, name, live)
		if err == nil && again > 0 {
			queue.AddAfter(name, again)
		}
		return err
	})
	loops.Go(func() error { return tidying(ctx) })
	loops.Go(func() error { return c.releaseGroups(ctx, live) })
	look := func(pod *corev1.Pod) {
		if _, _, ok := c.member(pod); ok {
			queue.Add(cache.MetaObjectToName(pod))
		}
	}
	loops.Go(func() error {
		return follow(ctx, c.pods.onEach(look),
			c.services.onEach(func(s *corev1.Service) {
				if name, err := cache.ParseObjectName(podOfService(s)); err == nil && name.Name != "" {
					queue.Add(name)
				}
			}),
			c.nodes.on(func(_, now *corev1.Node) {
				if now != nil && !silentSince(now).IsZero() {
					for _, pod := range c.pods.by(byNode, now.Name) {
						look(pod)
					}
				}
			}))
	})
	return loops.Wait()
}

// tidy returns when to look at the Pod again, or 0.
func (c *Cluster) tidy(ctx context.Context, name cache.ObjectName, live cluster.Live) (again time.Duration, err error) {
	pod, services := c.pods.Get(name.Namespace, name.Name), c.services.by(byPod, name.String())
	if pod == nil && len(services) > 0 {
		pod, err = c.getPod(ctx, name.Namespace, name.Name)
		if err != nil {
			return 0, err
		}
	}
	if pod != nil && !finished(pod) {
		return c.giveUp(ctx, pod)
	}
	if pod != nil {
		err = c.excuse(ctx, pod)
	}
	for _, s := range services {
		err = errors.Join(err, c.deleteService(ctx, s))
	}
	if err != nil || pod == nil || !created(pod) || pod.DeletionTimestamp != nil {
		return 0, err
	}

	a, _, ours := c.member(pod)
	if left := time.Until(endOf(pod).Add(*c.settings.KeepFinishedPods)); left > 0 || !ours {
		return max(left, 0), nil
	}
	// Until then, observe may not have seen how it ended.
	if r, err := live(ctx, a.Ref); err != nil || r.Attempt == a.Number && r.HoldsRoom() {
		return recheck, err
	}
	return 0, c.delete(ctx, "pods", pod, nil)
}

// endOf is the last time that a finished Pod's status speaks of. No condition
// changes at the end of a Pod that was never Ready, so its containers count too.
func endOf(pod *corev1.Pod) time.Time {
	last := pod.CreationTimestamp.Time
	for _, c := range pod.Status.Conditions {
		if c.LastTransitionTime.After(last) {
			last = c.LastTransitionTime.Time
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if end := c.State.Terminated; end != nil && end.FinishedAt.After(last) {
			last = end.FinishedAt.Time
		}
	}
	return last
}
