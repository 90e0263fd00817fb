package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
)

// reservation is a resource claim as it is to be.
type reservation struct {
	*resourcev1.ResourceClaim
	users     []claimant
	consumers []resourcev1.ResourceClaimConsumerReference
	// allocation is set if the claim had none.
	allocation *resourcev1.AllocationResult
}

// reserveDevices finds devices for every claim before it writes any, so a gang that
// cannot have them all holds none.
func (c *Cluster) reserveDevices(ctx context.Context, a cluster.Attempt, claimants []claimant) error {
	claimants = slices.DeleteFunc(claimants, func(m claimant) bool { return len(m.pod.Spec.ResourceClaims) == 0 })
	if len(claimants) == 0 {
		return nil
	}
	// Claims may still be coming from their templates, and the list below is costly.
	if _, err := c.reservations(claimants, c.resourceClaims.Get); errors.As(err, new(cluster.NotReady)) {
		return err
	}
	c.allocating.Lock()
	defer c.allocating.Unlock()
	// The cache may lack the last gang's allocations, or an earlier owner's.
	var list resourcev1.ResourceClaimList
	if err := do(ctx, c.resource.Get().Resource("resourceclaims")).Into(&list); err != nil {
		return err
	}
	all := make(map[cache.ObjectName]*resourcev1.ResourceClaim, len(list.Items))
	for i := range list.Items {
		all[cache.MetaObjectToName(&list.Items[i])] = &list.Items[i]
	}
	reservations, err := c.reservations(claimants, func(namespace, name string) *resourcev1.ResourceClaim {
		return all[cache.NewObjectName(namespace, name)]
	})
	if err == nil {
		err = allocate(c.claims.NewLedger(slices.Collect(maps.Values(all))), reservations)
	}
	if err != nil {
		return err
	}
	byRank, members := map[int][]*reservation{}, []cluster.Member{}
	for _, r := range reservations {
		first := r.users[0]
		if byRank[first.Rank] == nil {
			members = append(members, first.Member)
		}
		byRank[first.Rank] = append(byRank[first.Rank], r)
	}
	return c.eachMember(ctx, members, func(m cluster.Member) (err error) {
		for i := 0; i < len(byRank[m.Rank]) && err == nil; i++ {
			err = c.reserve(ctx, a, byRank[m.Rank][i])
		}
		return err
	})
}

func (c *Cluster) reservations(claimants []claimant, find func(namespace, name string) *resourcev1.ResourceClaim) (list []*reservation, err error) {
	byClaim := map[*resourcev1.ResourceClaim]*reservation{}
	for _, m := range claimants {
		for _, use := range c.claims.DevicesOf(m.pod) {
			claim := find(m.pod.Namespace, use.Name)
			if err := use.Usable(m.pod, claim); err != nil {
				return nil, cluster.NotReady(err.Error())
			}
			r := byClaim[claim]
			if r == nil {
				r = &reservation{ResourceClaim: claim, consumers: slices.Clone(claim.Status.ReservedFor)}
				byClaim[claim], list = r, append(list, r)
			}
			r.users = append(r.users, m)
			if !slices.Contains(r.consumers, use.Consumer) {
				r.consumers = append(r.consumers, use.Consumer)
			}
			if len(r.consumers) > resourcev1.ResourceClaimReservedForMaxSize {
				return nil, cluster.StartFailures{{Rank: m.Rank, Why: fmt.Sprintf("more than %d Pods share the resource claim %s; list it in their PodGroup's resourceClaims",
					resourcev1.ResourceClaimReservedForMaxSize, claim.Name)}}
			}
		}
	}
	return list, nil
}

// allocate takes each node's claims together, so that one's choice leaves the next its devices.
func allocate(ledger *claims.Ledger, reservations []*reservation) error {
	byNode := map[string][]*reservation{}
	for _, r := range reservations {
		if r.Status.Allocation == nil {
			byNode[r.users[0].Node] = append(byNode[r.users[0].Node], r)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		var wanted []*resourcev1.ResourceClaim
		for _, r := range byNode[node] {
			wanted = append(wanted, r.ResourceClaim)
		}
		last := byNode[node][len(wanted)-1] // an extra, if any is
		allocations, err := ledger.Allocate(last.users[0].node, wanted...)
		if err != nil { // a claim that is itself at fault would not have been placed
			return cluster.StartFailures{{Rank: last.users[0].Rank, Why: err.Error(), Race: true}}
		} else if allocations == nil {
			return cluster.StartFailures{{Rank: last.users[0].Rank, Why: "too few devices are free there for its resource claim " + last.Name, Race: true}}
		}
		for i, r := range byNode[node] {
			r.allocation = &allocations[i]
		}
	}
	for _, r := range reservations {
		for _, m := range r.users {
			if !claims.Reaches(m.node, cmp.Or(r.allocation, r.Status.Allocation).NodeSelector) {
				return cluster.StartFailures{{Rank: m.Rank, Why: "the devices of its resource claim " + r.Name + " are out of the node's reach", Race: true}}
			}
		}
	}
	return nil
}

// reserve fails if the claim has changed since it was read. The finalizer comes first, as
// it does from kube-scheduler: Kubernetes frees the devices only of a claim that has it.
func (c *Cluster) reserve(ctx context.Context, a cluster.Attempt, r *reservation) error {
	claim := r.DeepCopy()
	if holder, ours := c.reserver(claim); !ours || holder != a || r.allocation != nil && !slices.Contains(claim.Finalizers, resourcev1.Finalizer) {
		marks := metav1.ObjectMeta{
			ResourceVersion: claim.ResourceVersion, Finalizers: claim.Finalizers,
			Annotations: map[string]string{labelInstallation: c.installation, annotationAttempt: a.String()},
		}
		if r.allocation != nil && !slices.Contains(marks.Finalizers, resourcev1.Finalizer) {
			marks.Finalizers = append(marks.Finalizers, resourcev1.Finalizer)
		}
		if err := c.insist(ctx, func() error {
			return do(ctx, c.resource.Patch(types.MergePatchType).Namespace(claim.Namespace).Resource("resourceclaims").Name(claim.Name).
				Body(mustJSON(metav1.PartialObjectMetadata{ObjectMeta: marks}))).Into(claim)
		}); err != nil {
			return err
		}
	}
	if r.allocation == nil && len(r.consumers) == len(claim.Status.ReservedFor) {
		return nil
	}
	claim.Status.Allocation, claim.Status.ReservedFor = cmp.Or(r.allocation, claim.Status.Allocation), r.consumers
	return c.insist(ctx, func() error { return c.putClaimStatus(ctx, claim) })
}

func (c *Cluster) putClaimStatus(ctx context.Context, claim *resourcev1.ResourceClaim) error {
	return do(ctx, c.resource.Put().Namespace(claim.Namespace).Resource("resourceclaims").Name(claim.Name).SubResource("status").Body(claim)).Error()
}

// reserver is the attempt for which this installation last reserved a claim.
func (c *Cluster) reserver(claim *resourcev1.ResourceClaim) (a cluster.Attempt, ok bool) {
	if claim == nil || claim.Annotations[labelInstallation] != c.installation {
		return a, false
	}
	return cluster.ParseAttempt(claim.Annotations[annotationAttempt])
}

func isFor(pod *corev1.Pod) func(resourcev1.ResourceClaimConsumerReference) bool {
	return func(consumer resourcev1.ResourceClaimConsumerReference) bool { return consumer.UID == pod.UID }
}
