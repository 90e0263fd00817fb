package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/placement"
)

func byName[T object](a, b T) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

// Nodes are in the order of their names.
func (c *Cluster) Nodes(context.Context) (nodes []placement.Node, err error) {
	for _, n := range slices.SortedFunc(slices.Values(c.nodes.all()), byName) {
		nodes = append(nodes, nodeOf(n))
	}
	return nodes, nil
}

func nodeOf(n *corev1.Node) placement.Node {
	ready := readiness(n)
	return placement.Node{
		Name: n.Name, Ready: n.DeletionTimestamp == nil && (ready == nil || ready.Status == corev1.ConditionTrue),
		Cordoned: n.Spec.Unschedulable, Labels: n.Labels, Allocatable: gang.ResourcesOf(n.Status.Allocatable),
		// A cordon has a taint too, and is the plainer reason.
		Taints: slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable }),
	}
}

func readiness(n *corev1.Node) *corev1.NodeCondition {
	if i := slices.IndexFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		return &n.Status.Conditions[i]
	}
	return nil
}

// Occupants counts Pods that are being deleted, until they are gone.
func (c *Cluster) Occupants(match func(node string) bool) map[string][]placement.Occupant {
	occupants := map[string][]placement.Occupant{}
	for _, node := range c.pods.GetIndexer().ListIndexFuncValues(byNode) {
		if !match(node) {
			continue
		}
		for _, pod := range slices.SortedFunc(slices.Values(c.pods.by(byNode, node)), byName) {
			if o := c.occupant(pod); o != nil {
				occupants[node] = append(occupants[node], *o)
			}
		}
	}
	return occupants
}

// occupant is what a Pod takes that no record books, or nil. A member may take more
// than its slot, if admission added a sidecar or it has been resized.
func (c *Cluster) occupant(pod *corev1.Pod) *placement.Occupant {
	if pod == nil || pod.Spec.NodeName == "" || finished(pod) {
		return nil
	}
	requests := usage(pod)
	if _, _, ok := c.member(pod); !ok {
		requests[string(corev1.ResourcePods)]++
		needs := gang.NeedsOf(pod)
		o := &placement.Occupant{Namespace: pod.Namespace, Labels: pod.Labels, Requests: requests, HostPorts: needs.HostPorts, AntiAffinity: needs.AntiAffinity}
		if c.slurm && gang.PinnedCPUs(&pod.Spec) > 0 {
			o.Pinning = pod.Name
		}
		return o
	}
	var booked gang.Resources
	_ = json.Unmarshal([]byte(pod.Annotations[annotationBooked]), &booked) // if it was spoilt, the Pod counts twice, which is safe
	requests.Add(booked, -1)
	if maps.DeleteFunc(requests, func(_ string, excess int64) bool { return excess <= 0 }); len(requests) == 0 {
		return nil
	}
	return &placement.Occupant{Requests: requests}
}

func usage(pod *corev1.Pod) gang.Resources {
	return gang.ResourcesOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}))
}

// Budgets are in the order of their names.
func (c *Cluster) Budgets() (budgets []placement.Budget) {
	for _, b := range slices.SortedFunc(slices.Values(c.budgets.all()), byName) {
		budgets = append(budgets, placement.Budget{Namespace: b.Namespace, Selector: b.Spec.Selector, Allowed: int(b.Status.DisruptionsAllowed)})
	}
	return budgets
}

// WatchRoom passes over the many changes, such as heartbeats, that alter no room.
func (c *Cluster) WatchRoom(ctx context.Context, inventory func(), occupants func(node string)) error {
	same := equality.Semantic.DeepEqual
	return follow(ctx,
		c.nodes.on(func(old, now *corev1.Node) {
			if old == nil || now == nil || !same(nodeOf(old), nodeOf(now)) {
				inventory()
			}
		}),
		c.budgets.on(func(_, _ *policyv1.PodDisruptionBudget) { inventory() }),
		c.pods.on(func(old, now *corev1.Pod) {
			// After a gap in the watch, the two may be namesakes on different nodes.
			if same(c.occupant(old), c.occupant(now)) && (old == nil || now == nil || old.UID == now.UID) {
				return
			}
			for _, pod := range []*corev1.Pod{old, now} {
				if pod != nil {
					occupants(pod.Spec.NodeName)
				}
			}
		}),
	)
}
