package kube

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/reconcile"
)

// Kubernetes releases the claims of a Pod that has ended or gone. That leaves two sorts to
// Muster: those of a Pod that stays unbound, and those of a PodGroup that outlives its gang.

// releasePod is for a Pod whose start has been undone.
func (c *Cluster) releasePod(ctx context.Context, pod *corev1.Pod) error {
	for _, use := range c.claims.DevicesOf(pod) {
		if use.Name == "" {
			continue
		}
		if err := c.release(ctx, cache.NewObjectName(pod.Namespace, use.Name), func(claim *resourcev1.ResourceClaim) bool {
			_, ours := c.reserver(claim)
			return ours
		}, isFor(pod)); err != nil {
			return err
		}
	}
	return nil
}

// release drops some of a claim's consumers, if it still may, and its devices with the last.
// It fails if the claim changes meanwhile, so it needs no turn among the allocations.
func (c *Cluster) release(ctx context.Context, name cache.ObjectName, may func(*resourcev1.ResourceClaim) bool, drop func(resourcev1.ResourceClaimConsumerReference) bool) error {
	claim, err := get[resourcev1.ResourceClaim](ctx, c.resource, "resourceclaims", name.Namespace, name.Name)
	if claim == nil || !may(claim) || !slices.ContainsFunc(claim.Status.ReservedFor, drop) {
		return err
	}
	claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, drop)
	if len(claim.Status.ReservedFor) == 0 && slices.Contains(claim.Finalizers, resourcev1.Finalizer) {
		claim.Status.Allocation, claim.Status.Devices = nil, nil
	}
	return c.putClaimStatus(ctx, claim)
}

// releaseGroups follows the claims that are reserved for PodGroups, until ctx ends.
func (c *Cluster) releaseGroups(ctx context.Context, live cluster.Live) error {
	queue := reconcile.New[cache.ObjectName](ctx)
	go func() {
		_ = queue.Follow(c.log, 1, func(ctx context.Context, name cache.ObjectName) error { // it has no error to give
			again, err := c.releaseGroup(ctx, name, live)
			if again {
				queue.AddAfter(name, time.Second)
			}
			return err
		})(ctx)
	}()
	return follow(ctx, c.resourceClaims.onEach(func(claim *resourcev1.ResourceClaim) { queue.Add(cache.MetaObjectToName(claim)) }),
		c.pods.on(func(old, now *corev1.Pod) {
			if old != nil && old.Spec.SchedulingGroup != nil && (now == nil || finished(now)) {
				for _, use := range c.claims.DevicesOf(old) {
					queue.Add(cache.NewObjectName(old.Namespace, use.Name))
				}
			}
		}))
}

func (c *Cluster) releaseGroup(ctx context.Context, name cache.ObjectName, live cluster.Live) (again bool, err error) {
	idle := func(consumer resourcev1.ResourceClaimConsumerReference) bool {
		return claims.ForGroup(consumer) && !c.inUse(name.Namespace, consumer)
	}
	claim := c.resourceClaims.Get(name.Namespace, name.Name)
	a, ours := c.reserver(claim)
	if !ours || !slices.ContainsFunc(claim.Status.ReservedFor, idle) {
		return false, nil
	}
	if r, err := live(ctx, a.Ref); err != nil || r.Attempt == a.Number && r.HoldsRoom() { // its Pods may be about to be bound
		return true, err
	}
	return false, c.release(ctx, name, func(now *resourcev1.ResourceClaim) bool {
		holder, _ := c.reserver(now)
		return holder == a
	}, idle)
}

// inUse reports whether a claim's consumer has a Pod on a node.
func (c *Cluster) inUse(namespace string, consumer resourcev1.ResourceClaimConsumerReference) bool {
	onNode := func(pod *corev1.Pod) bool { return pod != nil && pod.Spec.NodeName != "" && !finished(pod) }
	if claims.ForGroup(consumer) {
		return slices.ContainsFunc(objects{c}.Pods(workload.NativeGroup(namespace, consumer.Name)), onNode)
	}
	pod := c.pods.Get(namespace, consumer.Name)
	return onNode(pod) && pod.UID == consumer.UID
}

// holdsDevices reports whether Kubernetes has yet to release a claim of a Pod that has ended or gone.
func (c *Cluster) holdsDevices(a cluster.Attempt, pod *corev1.Pod) bool {
	return pod != nil && slices.ContainsFunc(c.claims.DevicesOf(pod), func(use claims.ResourceClaim) bool {
		claim := c.resourceClaims.Get(pod.Namespace, use.Name)
		holder, _ := c.reserver(claim)
		return holder == a && !claims.ForGroup(use.Consumer) && slices.ContainsFunc(claim.Status.ReservedFor, isFor(pod))
	})
}
