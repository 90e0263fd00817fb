package prebind

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// planExtendedClaims returns an update for each claimant that gets extended resources from devices.
// It goes on with a claim that an earlier pass, or the cluster's previous owner, has made.
func planExtendedClaims(claimants []claimant, lookup claimLookup) ([]*claimUpdate, error) {
	var updates []*claimUpdate
	for _, m := range claimants {
		if m.extended == nil {
			continue
		}
		wanted := m.extended.Claim
		claim := lookup(wanted.Namespace, wanted.Name)
		switch {
		case claim == nil:
			claim = wanted
		case claim.DeletionTimestamp != nil:
			return nil, cluster.NotReady("the resource claim " + claim.Name + " of its last start is still being deleted")
		case !metav1.IsControlledBy(claim, m.pod):
			return nil, cluster.StartFailures{{Rank: m.Rank, Why: "a resource claim named " + claim.Name + " exists already; delete it"}}
		case !equality.Semantic.DeepEqual(claim.Spec, wanted.Spec):
			return nil, lostRace(m, "its resource claim "+claim.Name+" was made for other devices") // The undoing deletes it.
		}
		pod := inspect.Consumer{Resource: "pods", Name: m.pod.Name, UID: m.pod.UID}
		updates = append(updates, &claimUpdate{claim: claim, claimants: []claimant{m}, reservedFor: []inspect.Consumer{pod}})
	}
	return updates, nil
}

// createClaim overwrites *claim with the result.
func (b *Binder) createClaim(ctx context.Context, a cluster.Attempt, claim *resourcev1.ResourceClaim) error {
	claim.Finalizers = []string{resourcev1.Finalizer}
	maps.Copy(claim.Annotations, b.Installation.ClaimAnnotations(a))
	return b.API.RetryIfDenied(ctx, func() error { return b.API.CreateResourceClaim(ctx, claim) })
}

// announceExtendedClaims names each extended claim in its Pod's status. That comes last, because it cannot be
// undone: from then on the Pod can get those resources only from devices, and not from a device plugin.
func (b *Binder) announceExtendedClaims(ctx context.Context, claimants []claimant) error {
	var steps stepList
	for _, m := range claimants {
		if m.extended != nil && !equality.Semantic.DeepEqual(m.pod.Status.ExtendedResourceClaimStatus, m.extended.Status) {
			steps.add(m.Member, func(ctx context.Context) error { return b.announceExtendedClaim(ctx, m) })
		}
	}
	return steps.run(ctx, b.API)
}

func (b *Binder) announceExtendedClaim(ctx context.Context, m claimant) error {
	return b.API.RetryIfDenied(ctx, func() error {
		stored, err := b.API.SetExtendedClaim(ctx, m.pod, m.extended.Status)
		switch {
		case apierrors.IsNotFound(err) || (apierrors.IsInvalid(err) && b.cached(m.pod) == nil):
			return api.Racef("its Pod is gone")
		case err != nil:
			return err
		case stored.Status.ExtendedResourceClaimStatus == nil:
			return api.Permanentf("the cluster lacks the feature DRAExtendedResource; ask for the devices with a resource claim")
		default:
			return nil
		}
	})
}

// deleteExtendedClaim frees the devices first, so that they are free when the member's room is. Kubernetes removes the finalizer.
func (r *Releaser) deleteExtendedClaim(ctx context.Context, pod *corev1.Pod) error {
	name := claims.ExtendedClaimName(pod)
	mayExist := r.Claims.BackingClasses().BackAny(model.ResourcesOf(model.Requests(&pod.Spec)))
	if !mayExist && r.Cache.ResourceClaims.Get(pod.Namespace, name) == nil {
		return nil
	}
	claim, err := r.API.GetResourceClaim(ctx, pod.Namespace, name)
	if err != nil || !r.Installation.ReservedClaim(claim) || !metav1.IsControlledBy(claim, pod) {
		return err
	}
	if err := r.removeConsumers(ctx, claim, isPod(pod)); err != nil {
		return err
	}
	return r.API.DeleteResourceClaim(ctx, claim)
}

// holdsExtendedClaim reports whether the attempt's claim for a Pod's extended resources is still reserved for the Pod.
func (r *Releaser) holdsExtendedClaim(a cluster.Attempt, pod *corev1.Pod) bool {
	status := pod.Status.ExtendedResourceClaimStatus
	if status == nil {
		return false
	}
	claim := r.Cache.ResourceClaims.Get(pod.Namespace, status.ResourceClaimName)
	return r.Installation.ReservedClaimFor(a, claim) && slices.ContainsFunc(claim.Status.ReservedFor, isPod(pod))
}
