package prebind

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
)

// Binder meets the claims of members that are about to be bound. It is safe for concurrent use.
type Binder struct {
	API          *api.Client
	Cache        *cache.Cache
	Claims       *claims.Reader
	Installation marks.Installation
	Starting     *Starting

	// allocating is held from the listing of resource claims until the new allocations are written,
	// so that two gangs are never given the same device.
	allocating sync.Mutex
}

// claimant is a member that has claims, with its unbound Pod and its node.
type claimant struct {
	cluster.Member
	pod  *corev1.Pod
	node *corev1.Node
	// extended is nil unless the Pod gets some of its extended resources from devices.
	extended *claims.ExtendedClaim
}

// MeetClaims binds the members' volumes, and then allocates their devices. It returns
// [cluster.NotReady] while it waits for Kubernetes, and [cluster.StartFailures] if a claim cannot be met.
func (b *Binder) MeetClaims(ctx context.Context, a cluster.Attempt, members []cluster.Member) error {
	claimants, err := b.findClaimants(ctx, a, members)
	if err != nil {
		return err
	}
	if err := b.admitVolumes(claimants); err != nil {
		return err
	}
	if err := b.bindVolumes(ctx, claimants); err != nil {
		return err
	}
	return b.reserveDevices(ctx, a, claimants)
}

func (b *Binder) findClaimants(ctx context.Context, a cluster.Attempt, members []cluster.Member) ([]claimant, error) {
	var claimants []claimant
	backing := b.Claims.BackingClasses()
	for _, m := range members {
		if needs := &m.Role().Needs; !needs.Claims && !backing.BackAny(needs.Requests) {
			continue
		}
		pod, err := b.Cache.MemberPodOrFetch(ctx, a, m.Handle)
		if err != nil {
			return nil, err
		}
		node := b.Cache.Nodes.Get("", m.Node)
		if node == nil {
			return nil, cluster.NotReady("its node " + m.Node + " is not yet seen")
		}
		// A Pod that is gone, or is bound already, is dealt with when its Binding is tried.
		if pod != nil && !inspect.Bound(pod) {
			claimants = append(claimants, claimant{Member: m, pod: pod, node: node, extended: backing.ClaimFor(pod, node)})
		}
	}
	return claimants, nil
}

// step is a write to one claim or volume. A step may instead just return an [api.PermanentError].
type step func(context.Context) error

// stepList has the steps of several members. Its zero value is empty.
type stepList struct {
	members []cluster.Member
	byRank  map[int][]step
}

func (l *stepList) add(m cluster.Member, next step) {
	if l.byRank == nil {
		l.byRank = map[int][]step{}
	}
	if l.byRank[m.Rank] == nil {
		l.members = append(l.members, m)
	}
	l.byRank[m.Rank] = append(l.byRank[m.Rank], next)
}

// run takes the members concurrently. It runs each member's steps in order, until one fails.
func (l *stepList) run(ctx context.Context, client *api.Client) error {
	return client.ForEachMember(ctx, l.members, func(m cluster.Member) error {
		for _, next := range l.byRank[m.Rank] {
			if err := next(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}
