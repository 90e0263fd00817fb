package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/core/model"
)

func byName[T object](a, b T) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

// Nodes are in the order of their names.
func (c *Cluster) Nodes(context.Context) (nodes []model.Node, err error) {
	devices, counted := c.claims.Capacity()
	c.counted.Store(&counted)
	for _, n := range slices.SortedFunc(slices.Values(c.nodes.All()), byName) {
		node := nodeOf(n)
		node.Allocatable.Add(devices[n.Name], 1)
		node.Refusals = c.refusals.on(n.Name, time.Now())
		nodes = append(nodes, node)
	}
	return nodes, nil
}

func nodeOf(n *corev1.Node) model.Node {
	ready := readiness(n)
	return model.Node{
		Name: n.Name, Ready: n.DeletionTimestamp == nil && (ready == nil || ready.Status == corev1.ConditionTrue),
		Cordoned: n.Spec.Unschedulable, Labels: n.Labels, Allocatable: model.ResourcesOf(n.Status.Allocatable),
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
func (c *Cluster) Occupants(match func(node string) bool, strays map[cluster.Attempt][]cluster.Handle) map[string][]model.Occupant {
	unbooked := map[*corev1.Pod]bool{}
	for a, members := range strays {
		for _, h := range members {
			unbooked[c.cached(a, h)] = true
		}
	}
	occupants := map[string][]model.Occupant{}
	for _, node := range c.pods.GetIndexer().ListIndexFuncValues(byNode) {
		if !match(node) {
			continue
		}
		for _, pod := range slices.SortedFunc(slices.Values(c.pods.by(byNode, node)), byName) {
			if o := c.occupant(pod); o != nil {
				occupants[node] = append(occupants[node], *o)
			}
			if unbooked[pod] && !finished(pod) {
				occupants[node] = append(occupants[node], c.whole(pod, booked(pod)))
			}
		}
	}
	for node, devices := range c.claims.Taken(slices.DeleteFunc(c.resourceClaims.All(), c.takesNoRoom), match, c.bookedOn) {
		occupants[node] = append(occupants[node], model.Occupant{Requests: devices})
	}
	return occupants
}

// takesNoRoom is also true of a claim whose members are about to be bound, or have just
// ended. Their record books it, since a member's end is told only once its claims are released.
func (c *Cluster) takesNoRoom(claim *resourcev1.ResourceClaim) bool {
	_, ours := c.reserver(claim)
	return !allocated(claim) || ours && len(claim.Status.ReservedFor) > 0 &&
		!slices.ContainsFunc(claim.Status.ReservedFor, func(consumer resourcev1.ResourceClaimConsumerReference) bool {
			return c.inUse(claim.Namespace, consumer) || claims.ForGroup(consumer)
		})
}

// bookedOn is what the slots of a node's live members hold.
func (c *Cluster) bookedOn(node string) model.Resources {
	sum := model.Resources{}
	for _, pod := range c.pods.by(byNode, node) {
		if _, _, ok := c.member(pod); ok && !finished(pod) {
			sum.Add(booked(pod), 1)
		}
	}
	return sum
}

func booked(pod *corev1.Pod) (slot model.Resources) {
	_ = json.Unmarshal([]byte(pod.Annotations[annotationBooked]), &slot) // if it was spoilt, the Pod counts twice, which is safe
	return slot
}

// occupant is what a Pod takes that no record books, or nil. A member may take more
// than its slot, if admission added a sidecar or it has been resized.
func (c *Cluster) occupant(pod *corev1.Pod) *model.Occupant {
	if pod == nil || pod.Spec.NodeName == "" || finished(pod) {
		return nil
	}
	requests := usage(pod)
	if _, _, ok := c.member(pod); !ok {
		return new(c.whole(pod, requests))
	}
	requests.Add(booked(pod), -1)
	maps.DeleteFunc(requests, func(_ string, excess int64) bool { return excess <= 0 })
	if len(requests) == 0 {
		return nil
	}
	return &model.Occupant{Requests: requests}
}

// whole is the occupant that stands for a Pod which no record books.
func (c *Cluster) whole(pod *corev1.Pod, requests model.Resources) model.Occupant {
	needs := model.NeedsOf(pod)
	o := model.Occupant{
		Namespace: pod.Namespace, Labels: pod.Labels, Requests: model.Resources{string(corev1.ResourcePods): 1},
		HostPorts: needs.HostPorts, AntiAffinity: needs.AntiAffinity,
	}
	o.Requests.Add(requests, 1)
	if c.slurm && model.PinnedCPUs(&pod.Spec) > 0 {
		o.Pinning = pod.Name
	}
	return o
}

func usage(pod *corev1.Pod) model.Resources {
	return model.ResourcesOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}))
}

// Budgets are in the order of their names.
func (c *Cluster) Budgets() (budgets []model.Budget) {
	for _, b := range slices.SortedFunc(slices.Values(c.budgets.All()), byName) {
		budgets = append(budgets, model.Budget{Namespace: b.Namespace, Selector: b.Spec.Selector, Allowed: int(b.Status.DisruptionsAllowed)})
	}
	return budgets
}

// WatchRoom passes over the many changes, such as heartbeats, that alter no room.
func (c *Cluster) WatchRoom(ctx context.Context, inventory func(), occupants func(node string)) error {
	same := equality.Semantic.DeepEqual
	everyNode := func() {
		for _, node := range c.nodes.All() {
			occupants(node.Name)
		}
	}
	// What nodes have is worked out afresh, and with it what is taken.
	devices := func(string) { inventory(); everyNode() }
	return follow(ctx,
		inNamespace(c.deviceClasses, devices), inNamespace(c.templates, devices),
		c.slices.onEach(func(slice *resourcev1.ResourceSlice) {
			inventory()
			if slice.Spec.NodeName != nil {
				occupants(*slice.Spec.NodeName)
			} else {
				everyNode()
			}
		}),
		c.resourceClaims.onEach(func(claim *resourcev1.ResourceClaim) {
			if c.settings.Covers(claim.Namespace) && !c.counted.Load().Has(c.claims.Resource(claim)) {
				devices("")
			} else if node := claims.NodeOf(claim); node != "" {
				occupants(node)
			}
		}),
		c.nodes.on(func(old, now *corev1.Node) {
			if old == nil || now == nil || !same(nodeOf(old), nodeOf(now)) {
				inventory()
			}
		}),
		c.budgets.on(func(_, _ *policyv1.PodDisruptionBudget) { inventory() }),
		c.pods.on(func(old, now *corev1.Pod) {
			if now != nil && rejected(now) {
				inventory()
			}
			// After a gap in the watch, the two may be namesakes on different nodes.
			if same(c.occupant(old), c.occupant(now)) && (old == nil || now == nil || old.UID == now.UID) && usesDevices(old) == usesDevices(now) {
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

func usesDevices(pod *corev1.Pod) bool {
	return pod != nil && len(pod.Spec.ResourceClaims) > 0 && pod.Spec.NodeName != "" && !finished(pod)
}
