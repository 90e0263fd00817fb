package prebind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
)

// claimUpdate is the status that a resource claim is to have.
type claimUpdate struct {
	// claim is the claim as it was read. It has no UID if it is for extended resources, and has yet to be created.
	claim *resourcev1.ResourceClaim
	// claimants are the members that use the claim, in rank order.
	claimants []claimant
	// reservedFor is the claim's status.reservedFor: its present consumers, and then the new consumers.
	reservedFor []inspect.Consumer
	// newAllocation is nil if the claim has its devices already.
	newAllocation *resourcev1.AllocationResult
}

func (u *claimUpdate) allocation() *resourcev1.AllocationResult {
	return cmp.Or(u.newAllocation, u.claim.Status.Allocation)
}

// isWritten reports whether the claim has its devices and all of its consumers already.
func (u *claimUpdate) isWritten() bool {
	return inspect.Allocated(u.claim) && len(u.reservedFor) == len(u.claim.Status.ReservedFor)
}

// claimLookup returns a resource claim, or nil.
type claimLookup func(namespace, name string) *resourcev1.ResourceClaim

// reserveDevices finds devices for every claim before it writes any claim, so a gang that cannot have all its devices holds none.
func (b *Binder) reserveDevices(ctx context.Context, a cluster.Attempt, claimants []claimant) error {
	claimants = slices.DeleteFunc(claimants, func(m claimant) bool { return len(m.pod.Spec.ResourceClaims) == 0 && m.extended == nil })
	if len(claimants) == 0 {
		return nil
	}
	if err := b.checkCache(claimants); errors.As(err, new(cluster.NotReady)) {
		return err
	}
	updates, err := b.allocateAndWrite(ctx, a, claimants)
	if err != nil {
		return err
	}
	if err := checkBindingConditions(updates); err != nil {
		return err
	}
	return b.announceExtendedClaims(ctx, claimants)
}

// checkCache saves the costly list of claims while Kubernetes still makes claims from their templates, or a driver readies devices.
func (b *Binder) checkCache(claimants []claimant) error {
	updates, err := b.planUpdates(claimants, b.Cache.ResourceClaims.Get)
	if err != nil || slices.ContainsFunc(updates, func(update *claimUpdate) bool { return !update.isWritten() }) {
		return err
	}
	return checkBindingConditions(updates)
}

func (b *Binder) allocateAndWrite(ctx context.Context, a cluster.Attempt, claimants []claimant) ([]*claimUpdate, error) {
	b.allocating.Lock()
	defer b.allocating.Unlock()
	// The cache may lack the allocations of the previous gang, or of the cluster's previous owner.
	existing, err := b.API.ListResourceClaims(ctx)
	if err != nil {
		return nil, err
	}
	updates, err := b.planUpdates(claimants, lookupIn(existing))
	if err != nil {
		return nil, err
	}
	if err := allocate(b.Claims.NewAllocator(existing), updates); err != nil {
		return nil, err
	}
	if err := checkClaimantsCanReach(updates); err != nil {
		return nil, err
	}
	var steps stepList
	for _, update := range updates {
		steps.add(update.claimants[0].Member, func(ctx context.Context) error { return b.writeUpdate(ctx, a, update) })
	}
	return updates, steps.run(ctx, b.API)
}

func lookupIn(list []*resourcev1.ResourceClaim) claimLookup {
	byName := make(map[toolscache.ObjectName]*resourcev1.ResourceClaim, len(list))
	for _, claim := range list {
		byName[toolscache.MetaObjectToName(claim)] = claim
	}
	return func(namespace, name string) *resourcev1.ResourceClaim {
		return byName[toolscache.NewObjectName(namespace, name)]
	}
}

// planUpdates returns one update for each claim that the claimants use, with its consumers but with no new allocation.
func (b *Binder) planUpdates(claimants []claimant, lookup claimLookup) ([]*claimUpdate, error) {
	updates, err := planExtendedClaims(claimants, lookup)
	if err != nil {
		return nil, err
	}
	byClaim := map[*resourcev1.ResourceClaim]*claimUpdate{}
	for _, m := range claimants {
		for _, entry := range b.Claims.ResourceClaimsOf(m.pod) {
			claim := lookup(m.pod.Namespace, entry.Name)
			if err := entry.CheckUsable(m.pod, claim); err != nil {
				return nil, cluster.NotReady(err.Error())
			}
			if byClaim[claim] == nil {
				byClaim[claim] = &claimUpdate{claim: claim, reservedFor: slices.Clone(claim.Status.ReservedFor)}
				updates = append(updates, byClaim[claim])
			}
			if err := byClaim[claim].addClaimant(m, entry.Consumer); err != nil {
				return nil, err
			}
		}
	}
	return updates, nil
}

func (u *claimUpdate) addClaimant(m claimant, consumer inspect.Consumer) error {
	u.claimants = append(u.claimants, m)
	if !slices.Contains(u.reservedFor, consumer) {
		u.reservedFor = append(u.reservedFor, consumer)
	}
	if limit := resourcev1.ResourceClaimReservedForMaxSize; len(u.reservedFor) > limit {
		why := fmt.Sprintf("more than %d Pods share the resource claim %s; list it in their PodGroup's resourceClaims", limit, u.claim.Name)
		return cluster.StartFailures{{Rank: m.Rank, Why: why}}
	}
	return nil
}

// allocate chooses devices for each claim that has none, on the node of the claim's first claimant.
func allocate(allocator *claims.Allocator, updates []*claimUpdate) error {
	byNode := map[string][]*claimUpdate{}
	for _, update := range updates {
		if !inspect.Allocated(update.claim) {
			node := update.claimants[0].Node
			byNode[node] = append(byNode[node], update)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		if err := allocateOnNode(allocator, byNode[node]); err != nil {
			return err
		}
	}
	return nil
}

// allocateOnNode sets the newAllocation of the claims that are to have devices on one node, and writes nothing.
// It allocates them in one search, so that one claim does not take the only device that suits another.
//
// Any failure counts as a lost race, even an error in a claim, because the claims did fit when the gang was placed.
func allocateOnNode(allocator *claims.Allocator, updates []*claimUpdate) error {
	var unallocated []*resourcev1.ResourceClaim
	for _, update := range updates {
		unallocated = append(unallocated, update.claim)
	}
	blamed := claimToGiveUp(updates)
	member := blamed.claimants[0]
	allocations, err := allocator.Allocate(member.node, unallocated...)
	if err != nil {
		return lostRace(member, err.Error())
	}
	if allocations == nil {
		return lostRace(member, "too few devices are free there for its resource claim "+blamed.claim.Name)
	}
	for i, update := range updates {
		update.newAllocation = &allocations[i]
		update.newAllocation.AllocationTimestamp = new(metav1.Now())
	}
	return nil
}

// claimToGiveUp picks the claim to blame if a node's claims do not all fit. That is the last claim which only extras use,
// since the gang can start without those members. If there is no such claim, it is the last of all.
func claimToGiveUp(updates []*claimUpdate) *claimUpdate {
	isNeeded := func(m claimant) bool { return !m.Extra }
	for _, update := range slices.Backward(updates) {
		if !slices.ContainsFunc(update.claimants, isNeeded) {
			return update
		}
	}
	return updates[len(updates)-1]
}

// checkClaimantsCanReach fails if a member's node cannot use the devices of one of the member's claims.
func checkClaimantsCanReach(updates []*claimUpdate) error {
	for _, update := range updates {
		for _, m := range update.claimants {
			if !claims.NodeMatches(m.node, update.allocation().NodeSelector) {
				return lostRace(m, "the devices of its resource claim "+update.claim.Name+" are out of the node's reach")
			}
		}
	}
	return nil
}

func lostRace(m claimant, why string) error {
	return cluster.StartFailures{{Rank: m.Rank, Why: why, Race: true}}
}

// writeUpdate fails if the claim has changed since it was read. Like kube-scheduler, it adds the finalizer
// before it writes the allocation, because Kubernetes frees the devices only of a claim that has the finalizer.
func (b *Binder) writeUpdate(ctx context.Context, a cluster.Attempt, update *claimUpdate) error {
	claim := update.claim.DeepCopy()
	if claim.UID == "" {
		if err := b.createClaim(ctx, a, claim); err != nil {
			return err
		}
	}
	needsFinalizer := update.newAllocation != nil && !slices.Contains(claim.Finalizers, resourcev1.Finalizer)
	if needsFinalizer || !b.Installation.ReservedClaimFor(a, claim) {
		metadata := metav1.ObjectMeta{
			ResourceVersion: claim.ResourceVersion,
			Finalizers:      claim.Finalizers,
			Annotations:     b.Installation.ClaimAnnotations(a),
		}
		if needsFinalizer {
			metadata.Finalizers = append(metadata.Finalizers, resourcev1.Finalizer)
		}
		if err := b.API.RetryIfDenied(ctx, func() error { return b.API.PatchResourceClaim(ctx, claim, metadata) }); err != nil {
			return err
		}
	}
	if update.isWritten() {
		return nil
	}
	claim.Status.Allocation = update.allocation()
	claim.Status.ReservedFor = update.reservedFor
	return b.API.RetryIfDenied(ctx, func() error { return b.API.UpdateResourceClaimStatus(ctx, claim) })
}
