package prebind

import (
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/reconcile"
)

// groupRecheck is how often an idle PodGroup's claim is checked while its attempt still holds room.
const groupRecheck = time.Second

// Releaser releases resource claims. Kubernetes releases the claims of a Pod that has ended or is gone. That leaves
// two kinds to Muster: the claims of a Pod that stays unbound, and the claims of a PodGroup that outlives its gang.
//
// A release fails if the claim changes meanwhile, so it needs no lock against the [Binder].
type Releaser struct {
	API          *api.Client
	Cache        *cache.Cache
	Claims       *claims.Reader
	Installation marks.Installation
	Starting     *Starting
	Log          *slog.Logger
}

// ReleasePod releases the claims that this installation reserved for a Pod whose start has been undone.
func (r *Releaser) ReleasePod(ctx context.Context, pod *corev1.Pod) error {
	r.Starting.forget(pod)
	for _, entry := range r.Claims.ResourceClaimsOf(pod) {
		if entry.Name == "" {
			continue
		}
		claim, err := r.API.GetResourceClaim(ctx, pod.Namespace, entry.Name)
		if err != nil {
			return err
		}
		if !r.Installation.ReservedClaim(claim) {
			continue
		}
		if err := r.removeConsumers(ctx, claim, isPod(pod)); err != nil {
			return err
		}
	}
	return r.deleteExtendedClaim(ctx, pod)
}

func isPod(pod *corev1.Pod) func(inspect.Consumer) bool {
	return func(consumer inspect.Consumer) bool { return consumer.UID == pod.UID }
}

// removeConsumers frees the claim's devices too, if no consumer is left. It changes *claim, which must not come from the cache.
func (r *Releaser) removeConsumers(ctx context.Context, claim *resourcev1.ResourceClaim, remove func(inspect.Consumer) bool) error {
	if !slices.ContainsFunc(claim.Status.ReservedFor, remove) {
		return nil
	}
	claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, remove)
	if len(claim.Status.ReservedFor) == 0 && slices.Contains(claim.Finalizers, resourcev1.Finalizer) {
		claim.Status.Allocation = nil
		claim.Status.Devices = nil
	}
	return r.API.UpdateResourceClaimStatus(ctx, claim)
}

// AwaitsRelease reports whether a claim of the attempt's is still reserved for a Pod that has ended or is gone. The Pod may be nil.
func (r *Releaser) AwaitsRelease(a cluster.Attempt, pod *corev1.Pod) bool {
	if pod == nil {
		return false
	}
	return r.holdsExtendedClaim(a, pod) || slices.ContainsFunc(r.Claims.ResourceClaimsOf(pod), func(entry claims.ResourceClaim) bool {
		claim := r.Cache.ResourceClaims.Get(pod.Namespace, entry.Name)
		return r.Installation.ReservedClaimFor(a, claim) &&
			!inspect.IsPodGroup(entry.Consumer) &&
			slices.ContainsFunc(claim.Status.ReservedFor, isPod(pod))
	})
}

// ReleasePodGroups releases each claim that is reserved for a PodGroup once the group is idle and its attempt is over, until ctx ends.
func (r *Releaser) ReleasePodGroups(ctx context.Context, live cluster.Live) error {
	queue := reconcile.New[toolscache.ObjectName](ctx)
	releaseClaims := queue.Workers(r.Log, 1, func(ctx context.Context, name toolscache.ObjectName) error {
		recheck, err := r.releaseIdleGroups(ctx, name, live)
		if recheck {
			queue.AddAfter(name, groupRecheck)
		}
		return err
	})
	go func() { _ = releaseClaims(ctx) }() // The loop always returns nil.

	return cache.Watch(ctx,
		r.Cache.ResourceClaims.OnEachVersion(func(claim *resourcev1.ResourceClaim) { queue.Add(toolscache.MetaObjectToName(claim)) }),
		r.Cache.Pods.OnChange(func(before, after *corev1.Pod) {
			if !isEndOfGroupPod(before, after) {
				return
			}
			for _, entry := range r.Claims.ResourceClaimsOf(before) {
				queue.Add(toolscache.NewObjectName(before.Namespace, entry.Name))
			}
		}),
	)
}

// isEndOfGroupPod reports whether a change leaves a Pod of a PodGroup finished or gone.
func isEndOfGroupPod(before, after *corev1.Pod) bool {
	if before == nil || before.Spec.SchedulingGroup == nil {
		return false
	}
	return after == nil || inspect.Finished(after)
}

// releaseIdleGroups removes from one claim the PodGroups that have no Pod on a node. It reports whether the claim must be checked again.
func (r *Releaser) releaseIdleGroups(ctx context.Context, name toolscache.ObjectName, live cluster.Live) (recheck bool, err error) {
	isIdleGroup := func(consumer inspect.Consumer) bool {
		return inspect.IsPodGroup(consumer) && !r.Cache.ConsumerTakesRoom(name.Namespace, consumer)
	}
	cached := r.Cache.ResourceClaims.Get(name.Namespace, name.Name)
	a, ours := r.Installation.ClaimHolder(cached)
	if !ours || !slices.ContainsFunc(cached.Status.ReservedFor, isIdleGroup) {
		return false, nil
	}
	record, err := live(ctx, a.Ref)
	if err != nil {
		return true, err
	}
	if record.Attempt == a.Number && record.HoldsRoom() {
		return true, nil // The group's Pods may be about to be bound.
	}
	claim, err := r.API.GetResourceClaim(ctx, name.Namespace, name.Name)
	if err != nil {
		return false, err
	}
	if !r.Installation.ReservedClaimFor(a, claim) {
		return false, nil
	}
	return false, r.removeConsumers(ctx, claim, isIdleGroup)
}
