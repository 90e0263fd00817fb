package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Prepare creates a submitted gang's Pods, unbound. For an adopted gang it checks
// that the Pods and their workload are still those that were placed. Then it meets their claims.
func (c *Cluster) Prepare(ctx context.Context, a cluster.Attempt, members []cluster.Member) (gang.Leader, error) {
	if len(members) == 0 {
		return gang.Leader{}, nil
	}
	r := members[0].Record
	if err := c.confirm(ctx, a, members); err != nil {
		return gang.Leader{}, err
	} else if r.Adopted() {
		// Those that the cache has in order need no call, and so no turn.
		doubtful := slices.DeleteFunc(slices.Clone(members), func(m cluster.Member) bool { return c.bindable(a, m, c.cached(a, m.Handle)) == nil })
		if err := c.eachMember(ctx, doubtful, func(m cluster.Member) error {
			pod, err := c.read(ctx, a, m.Handle)
			return cmp.Or(err, c.bindable(a, m, pod))
		}); err != nil {
			return gang.Leader{}, err
		}
		return gang.Leader{}, c.meetClaims(ctx, a, members)
	}

	class := r.Class.Name
	if err := do(ctx, c.core.Get().AbsPath("/apis/scheduling.k8s.io/v1/priorityclasses", class)).Error(); apierrors.IsNotFound(err) {
		class = ""
	} else if err != nil {
		return gang.Leader{}, err
	}
	// Needed members come first, so that extras never take the last of a quota.
	for _, extras := range []bool{false, true} {
		some := slices.DeleteFunc(slices.Clone(members), func(m cluster.Member) bool { return m.Extra != extras })
		if err := c.eachMember(ctx, some, func(m cluster.Member) error { return c.create(ctx, a, m, class) }); err != nil {
			return gang.Leader{}, c.withdrawRefused(ctx, a, members, err)
		}
	}
	return c.leader(r), c.withdrawRefused(ctx, a, members, c.meetClaims(ctx, a, members))
}

func (c *Cluster) create(ctx context.Context, a cluster.Attempt, m cluster.Member, class string) (err error) {
	if !c.settings.Covers(m.Namespace) {
		return refusal{error: fmt.Errorf("cluster %s does not list the namespace %s; use one of %q", c.name, m.Namespace, c.settings.Namespaces)}
	}
	wanted := c.newPod(a, m, class)
	// A quota would refuse a repeat before the name could.
	pod := c.pods.Get(wanted.Namespace, wanted.Name)
	if pod == nil {
		pod = new(corev1.Pod)
		err = c.insist(ctx, func() error {
			return do(ctx, c.core.Post().Namespace(wanted.Namespace).Resource("pods").Body(wanted)).Into(pod)
		})
		if err != nil {
			pod, _ = c.getPod(ctx, wanted.Namespace, wanted.Name)
			if pod == nil { // the first error is the one to tell
				return err
			}
		}
	}
	if !c.memberOf(a, pod) {
		return refusal{error: fmt.Errorf("a Pod named %s/%s exists already", pod.Namespace, pod.Name)}
	}
	return c.createNetwork(ctx, a, m, pod)
}

// Start binds each Pod, by its UID.
func (c *Cluster) Start(ctx context.Context, a cluster.Attempt, members []cluster.Member) error {
	// Pods that join a gang have had no Prepare.
	joining := slices.DeleteFunc(slices.Clone(members), func(m cluster.Member) bool {
		pod := c.cached(a, m.Handle)
		return !m.Record.FullyBound() || pod != nil && pod.Spec.NodeName != ""
	})
	if err := c.confirm(ctx, a, joining); err != nil {
		return err
	}
	// Each joins by itself, so one whose claims are pending holds up no other.
	var pending error
	for _, m := range joining {
		err := c.meetClaims(ctx, a, []cluster.Member{m})
		if waits := errors.As(err, new(cluster.NotReady)); waits && time.Since(m.Record.JoinedAt) > m.Record.StartTimeout {
			err = cluster.StartFailures{{Rank: m.Rank, Why: err.Error()}}
		} else if waits {
			pending, members = err, slices.DeleteFunc(slices.Clone(members), func(other cluster.Member) bool { return other.Rank == m.Rank })
			continue
		}
		if err != nil {
			return c.withdrawRefused(ctx, a, members, err)
		}
	}
	return cmp.Or(c.withdrawRefused(ctx, a, members, c.eachMember(ctx, members, func(m cluster.Member) error { return c.bind(ctx, a, m) })), pending)
}

func (c *Cluster) bind(ctx context.Context, a cluster.Attempt, m cluster.Member) error {
	pod, err := c.find(ctx, a, m.Handle)
	err = cmp.Or(err, c.bindable(a, m, pod))
	if err != nil || pod.Spec.NodeName != "" {
		return err
	}
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: m.Node},
	}
	if m.Record.Adopted() {
		binding.Annotations = c.marks(a, m)
	}
	err = c.insist(ctx, func() error {
		return do(ctx, c.core.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("binding").Body(binding)).Error()
	})
	if err == nil {
		return nil
	}
	// A conflict may mean anything, even that an earlier call succeeded.
	pod, readErr := c.read(ctx, a, m.Handle)
	readErr = cmp.Or(readErr, c.bindable(a, m, pod))
	if readErr != nil || pod.Spec.NodeName != "" {
		return readErr
	}
	return err
}

// bindable refuses a Pod that cannot be bound to the member's node, unless it is already.
func (c *Cluster) bindable(a cluster.Attempt, m cluster.Member, pod *corev1.Pod) error {
	adopted := m.Record.Adopted()
	switch {
	case pod != nil && pod.Spec.NodeName == m.Node && c.memberOf(a, pod):
		return nil
	case pod != nil && pod.Spec.NodeName == m.Node && adopted && m.Record.FullyBound():
		return nil // it has been taken in, and the cache may not have its new marks
	case pod == nil || pod.DeletionTimestamp != nil:
		return refusal{errors.New("its " + missing), adopted}
	case pod.Spec.NodeName != "":
		return refusal{fmt.Errorf("something else has bound its Pod to %s", pod.Spec.NodeName), adopted}
	case len(pod.Spec.SchedulingGates) > 0:
		return refusal{error: fmt.Errorf("its Pod has the scheduling gate %s; remove it", pod.Spec.SchedulingGates[0].Name)}
	}
	return nil
}

// withdrawRefused stops each member that err refuses, and that its gang goes on without.
// Nothing else would delete what was made for it, or release its claims.
func (c *Cluster) withdrawRefused(ctx context.Context, a cluster.Attempt, members []cluster.Member, err error) error {
	refusals, _ := errors.AsType[cluster.StartFailures](err)
	for _, refused := range refusals {
		if m := members[slices.IndexFunc(members, func(m cluster.Member) bool { return m.Rank == refused.Rank })]; m.Extra || m.Record.FullyBound() {
			m.Prepared = false // if its Pod is on a node, this start did not put it there
			if _, err := c.Stop(ctx, a, []cluster.Handle{m.Handle}); err != nil {
				return err
			}
		}
	}
	return err
}

// eachMember gathers refusals. After an error, or a refusal that undoes the start,
// it begins no more calls.
func (c *Cluster) eachMember(ctx context.Context, members []cluster.Member, call func(cluster.Member) error) error {
	var mu sync.Mutex
	var refusals cluster.StartFailures
	var undone atomic.Bool
	err := c.writers.each(ctx, len(members), func(i int) error {
		m := members[i]
		if undone.Load() {
			return nil
		}
		err := call(m)
		refused, ok := errors.AsType[refusal](err)
		if err != nil && (!ok || !m.Extra && !m.Record.FullyBound()) {
			undone.Store(true)
		}
		if !ok {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		refusals = append(refusals, cluster.StartFailure{Rank: m.Rank, Why: refused.Error(), Race: refused.race})
		return nil
	})
	if len(refusals) > 0 {
		slices.SortFunc(refusals, func(a, b cluster.StartFailure) int { return cmp.Compare(a.Rank, b.Rank) })
		return refusals
	}
	return err
}
