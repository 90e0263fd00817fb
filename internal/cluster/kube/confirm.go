package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// confirm checks a placement before any of its Pods is bound. It was made from news
// that came by several ways, and a Binding cannot be taken back.
func (c *Cluster) confirm(ctx context.Context, a cluster.Attempt, members []cluster.Member) error {
	if err := c.confirmWorkload(ctx, members); err != nil {
		return err
	}
	byNode := map[string][]cluster.Member{}
	for _, m := range members {
		byNode[m.Node] = append(byNode[m.Node], m)
	}
	var refusals cluster.StartFailures
	for _, name := range slices.Sorted(maps.Keys(byNode)) {
		why, err := c.confirmRoom(ctx, a, name, byNode[name])
		if err != nil {
			return err
		}
		for i := 0; i < len(byNode[name]) && why != ""; i++ {
			refusals = append(refusals, cluster.StartFailure{Rank: byNode[name][i].Rank, Why: why, Race: true})
		}
	}
	if len(refusals) > 0 {
		return refusals
	}
	return nil
}

// confirmRoom says why a node cannot take its members. The cache may be behind the
// one that the placement came from, so only the API server can say no.
func (c *Cluster) confirmRoom(ctx context.Context, a cluster.Attempt, name string, members []cluster.Member) (string, error) {
	refusing := model.Node{Refusals: c.refusals.on(name, time.Now())}
	for _, m := range members {
		if r := refusing.Refusal(&m.Role().Needs); r != nil {
			return "its node's kubelet has just refused such a Pod, with " + r.Reason, nil
		}
	}
	if lack(a, c.nodes.Get("", name), c.pods.by(byNode, name), members) == "" {
		return "", nil
	}
	node, err := get[corev1.Node](ctx, c.core, "nodes", "", name)
	var list corev1.PodList
	if err == nil {
		err = do(ctx, c.core.Get().Resource("pods").Param("fieldSelector", "spec.nodeName="+name)).Into(&list)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range pods {
		pods[i] = &list.Items[i]
	}
	return lack(a, node, pods, members), err
}

func lack(a cluster.Attempt, node *corev1.Node, pods []*corev1.Pod, members []cluster.Member) string {
	if node == nil || !nodeOf(node).Ready {
		return "its node is gone, or not ready"
	}
	wanted, left := model.Resources{}, model.ResourcesOf(node.Status.Allocatable)
	for _, m := range members {
		wanted.Add(m.Role().Needs.Requests, 1)
	}
	for _, pod := range pods {
		if !finished(pod) && !slices.ContainsFunc(members, func(m cluster.Member) bool { return m.Namespace == pod.Namespace && nameOf(a, m.Handle) == pod.Name }) {
			left.Add(usage(pod), -1)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if wanted[name] > left[name] && !model.IsDevice(name) { // the allocator checks those
			return fmt.Sprintf("its node has %s %s left, and %s is needed", model.Quantity(name, max(left[name], 0)), name, model.Quantity(name, wanted[name]))
		}
	}
	return ""
}

// afresh has one object as the API server does.
type afresh struct {
	objects
	key    workload.Key
	object *unstructured.Unstructured
}

func (a afresh) Object(key workload.Key) *unstructured.Unstructured {
	if key == a.key {
		return a.object
	}
	return a.objects.Object(key)
}

// ReadClaims does nothing, since claims have no bearing on what the workload is.
func (afresh) ReadClaims([]*corev1.Pod, []model.Role) {}

// confirmWorkload refuses members whose workload has changed so that they must not be bound.
//
// A PodGroup and its Pods come by different watches, so the Pods of a group that was
// made again may have been taken for the old one's. Only the API server can tell.
func (c *Cluster) confirmWorkload(ctx context.Context, members []cluster.Member) error {
	if len(members) == 0 || !members[0].Record.Adopted() || !workload.KnownByName(*members[0].Record.Workload) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	r, reader := members[0].Record, c.reader
	fresh := afresh{objects: objects{c}, key: workload.KeyOf(*r.Workload)}
	if cached := fresh.objects.Object(fresh.key); cached != nil {
		var err error
		fresh.object, err = c.dynamic.Resource(workload.ResourceOf(cached)).Namespace(fresh.key.Namespace).Get(ctx, fresh.key.Name, metav1.GetOptions{})
		if ignore(err, apierrors.IsNotFound) != nil {
			return err
		}
	}
	reader.Objects = fresh
	now := reader.Read(*r.Workload).Roster
	if !now.Phase.Over() && !r.FullyBound() && now.Min > r.Adoption.Min {
		now.Cause = fmt.Sprintf("its minimum has risen to %d", now.Min)
	}
	if now.Cause == "" {
		return nil
	}
	var refusals cluster.StartFailures
	for _, m := range members {
		refusals = append(refusals, cluster.StartFailure{Rank: m.Rank, Why: now.Cause, Race: true})
	}
	return refusals
}
