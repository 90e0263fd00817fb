package members

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/cluster/kube/nodes"
	"github.com/muster-scheduler/muster/internal/cluster/kube/prebind"
	"github.com/muster-scheduler/muster/internal/cluster/kube/workloads"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Starter starts members in two steps. Prepare does everything that can fail while no Pod runs, and Start binds the Pods.
type Starter struct {
	API          *api.Client
	Cache        *cache.Cache
	Installation marks.Installation
	Workloads    *workloads.Host
	Room         *nodes.Confirmer
	Claims       *prebind.Binder
	Creator      *Creator
	Stopper      *Stopper
}

// Prepare makes sure that every member has an unbound Pod whose claims are met. The members must be of one gang.
func (s *Starter) Prepare(ctx context.Context, a cluster.Attempt, members []cluster.Member) (gang.Leader, error) {
	if len(members) == 0 {
		return gang.Leader{}, nil
	}
	if err := s.confirmPlacement(ctx, a, members); err != nil {
		return gang.Leader{}, err
	}
	if members[0].Template == nil {
		return gang.Leader{}, s.prepareExistingPods(ctx, a, members)
	}
	return s.prepareFromTemplates(ctx, a, members)
}

// confirmPlacement checks a placement before any of its Pods is bound. The placement was made from
// reports that came by several routes and may be out of date, and a Binding cannot be taken back.
func (s *Starter) confirmPlacement(ctx context.Context, a cluster.Attempt, members []cluster.Member) error {
	if err := s.Workloads.Confirm(ctx, members); err != nil {
		return err
	}
	return s.Room.Confirm(ctx, a, members)
}

// prepareExistingPods checks that the Pods which were placed can still be bound, and meets their claims.
func (s *Starter) prepareExistingPods(ctx context.Context, a cluster.Attempt, members []cluster.Member) error {
	// A Pod that is bindable in the cache needs no call, so a gang of such Pods does not wait for a turn.
	doubtful := filter(members, func(m cluster.Member) bool { return s.checkBindable(a, m, s.Cache.MemberPod(a, m.Handle)) != nil })
	err := s.API.ForEachMember(ctx, doubtful, func(m cluster.Member) error {
		pod, err := s.Cache.FetchMemberPod(ctx, a, m.Handle)
		if err != nil {
			return err
		}
		return s.checkBindable(a, m, pod)
	})
	if err != nil {
		return err
	}
	return s.Claims.MeetClaims(ctx, a, members)
}

// prepareFromTemplates creates the Pods, unbound, and meets their claims.
func (s *Starter) prepareFromTemplates(ctx context.Context, a cluster.Attempt, members []cluster.Member) (gang.Leader, error) {
	pods, err := s.Creator.createAll(ctx, a, members)
	if err != nil {
		return gang.Leader{}, s.stopDropped(ctx, a, members, err)
	}
	if err := s.confirmAdmitted(ctx, a, members, pods); err != nil {
		return gang.Leader{}, err
	}
	err = s.Claims.MeetClaims(ctx, a, members)
	return s.Creator.Pods.leader(members[0].Record), s.stopDropped(ctx, a, members, err)
}

// Start binds each member's Pod to its node. Joiners have had no Prepare, so Start prepares them first.
// A joiner whose claims are not ready is left unbound, and does not hold up the other members.
func (s *Starter) Start(ctx context.Context, a cluster.Attempt, members []cluster.Member) error {
	joiners := filter(members, func(m cluster.Member) bool { return s.isUnboundJoiner(a, m) })
	if err := s.confirmPlacement(ctx, a, joiners); err != nil {
		return err
	}
	var notReady error
	for _, joiner := range joiners {
		err := s.meetJoinerClaims(ctx, a, joiner)
		if errors.As(err, new(cluster.NotReady)) {
			notReady = err
			members = filter(members, func(m cluster.Member) bool { return m.Rank != joiner.Rank })
			continue
		}
		if err != nil {
			return s.stopDropped(ctx, a, members, err)
		}
	}
	if err := s.API.ForEachMember(ctx, members, func(m cluster.Member) error { return s.bind(ctx, a, m) }); err != nil {
		return s.stopDropped(ctx, a, members, err)
	}
	return notReady
}

func (s *Starter) isUnboundJoiner(a cluster.Attempt, m cluster.Member) bool {
	if !m.Record.FullyBound() {
		return false
	}
	pod := s.Cache.MemberPod(a, m.Handle)
	return pod == nil || !inspect.Bound(pod)
}

// meetJoinerClaims fails a joiner whose claims are still not ready after the gang's start timeout.
func (s *Starter) meetJoinerClaims(ctx context.Context, a cluster.Attempt, joiner cluster.Member) error {
	err := s.Claims.MeetClaims(ctx, a, []cluster.Member{joiner})
	timedOut := time.Since(joiner.Record.JoinedAt) > joiner.Record.StartTimeout
	if timedOut && errors.As(err, new(cluster.NotReady)) {
		return cluster.StartFailures{{Rank: joiner.Rank, Why: err.Error()}}
	}
	return err
}

// bind succeeds if the Pod is already bound to the member's node.
func (s *Starter) bind(ctx context.Context, a cluster.Attempt, m cluster.Member) error {
	pod, err := s.Cache.MemberPodOrFetch(ctx, a, m.Handle)
	if err != nil {
		return err
	}
	if needed, err := s.needsBinding(a, m, pod); !needed {
		return err
	}
	var annotations map[string]string
	if marks.HasAdoptedPod(m.Handle) {
		annotations = s.Installation.PodAnnotations(a, m) // A Pod that Muster created has these already.
	}
	if err := s.API.RetryIfDenied(ctx, func() error { return s.API.BindPod(ctx, pod, m.Node, annotations) }); err != nil {
		return s.explainFailedBinding(ctx, a, m, err)
	}
	return nil
}

// explainFailedBinding reads the Pod to find out what a Binding's error means. A conflict may mean
// anything, even that an earlier call succeeded, and in that case the result is nil.
func (s *Starter) explainFailedBinding(ctx context.Context, a cluster.Attempt, m cluster.Member, bindErr error) error {
	pod, err := s.Cache.FetchMemberPod(ctx, a, m.Handle)
	if err != nil {
		return err
	}
	if needed, err := s.needsBinding(a, m, pod); !needed {
		return err
	}
	return bindErr
}

// needsBinding is false with no error for a Pod that is already bound to the member's node, and false with an error
// for a Pod that cannot be bound there. The Pod may be nil.
func (s *Starter) needsBinding(a cluster.Attempt, m cluster.Member, pod *corev1.Pod) (bool, error) {
	if err := s.checkBindable(a, m, pod); err != nil {
		return false, err
	}
	return !inspect.Bound(pod), nil
}

// checkBindable returns an [api.PermanentError] unless the Pod can be bound to the member's node, or already is. The Pod may be nil.
func (s *Starter) checkBindable(a cluster.Attempt, m cluster.Member, pod *corev1.Pod) error {
	// Another party may delete or bind a Pod that Muster did not create, and that is a race, not a fault of the gang's.
	adopted := marks.HasAdoptedPod(m.Handle)
	if pod != nil && pod.Spec.NodeName == m.Node {
		// A stray that the gang has taken in may not yet have its new marks in the cache.
		mayBeTakenIn := adopted && m.Record.FullyBound()
		if mayBeTakenIn || s.Installation.IsMemberOf(a, pod) {
			return nil
		}
	}
	switch {
	case pod == nil || pod.DeletionTimestamp != nil:
		return api.PermanentError{Message: "its " + podMissing, Race: adopted}
	case inspect.Bound(pod):
		return api.PermanentError{Message: "something else has bound its Pod to " + pod.Spec.NodeName, Race: adopted}
	case len(pod.Spec.SchedulingGates) > 0:
		return api.Permanentf("its Pod has the scheduling gate %s; remove it", pod.Spec.SchedulingGates[0].Name)
	default:
		return nil
	}
}

// stopDropped stops each member that startErr names as failed and that its gang goes on without. Nothing else would delete
// what was created for such a member, or release its claims. It returns startErr, which may be nil, unless a stop fails.
func (s *Starter) stopDropped(ctx context.Context, a cluster.Attempt, members []cluster.Member, startErr error) error {
	failures, _ := errors.AsType[cluster.StartFailures](startErr)
	for _, failure := range failures {
		m := members[slices.IndexFunc(members, func(m cluster.Member) bool { return m.Rank == failure.Rank })]
		if api.FailureUndoesStart(m) {
			continue
		}
		h := m.Handle
		h.Prepared = false // If the Pod is on a node, this start did not put it there, so the stop must leave it running.
		if _, err := s.Stopper.Stop(ctx, a, []cluster.Handle{h}); err != nil {
			return err
		}
	}
	return startErr
}

// filter returns a new slice of the members for which keep is true.
func filter(members []cluster.Member, keep func(cluster.Member) bool) []cluster.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m cluster.Member) bool { return !keep(m) })
}
