package nodes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Confirmer checks that placed members still fit on their nodes.
type Confirmer struct {
	API      *api.Client
	Cache    *cache.Cache
	Refusals *Refusals
}

// Confirm returns [cluster.StartFailures] for all the members of each node that cannot take its members.
func (c *Confirmer) Confirm(ctx context.Context, a cluster.Attempt, members []cluster.Member) error {
	byNode := map[string][]cluster.Member{}
	for _, m := range members {
		byNode[m.Node] = append(byNode[m.Node], m)
	}
	var failures cluster.StartFailures
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		why, err := c.whyNodeCannotTake(ctx, a, node, byNode[node])
		if err != nil {
			return err
		}
		if why == "" {
			continue
		}
		for _, m := range byNode[node] {
			failures = append(failures, cluster.StartFailure{Rank: m.Rank, Why: why, Race: true})
		}
	}
	if len(failures) > 0 {
		return failures
	}
	return nil
}

// whyNodeCannotTake returns "" if the node can take the members. This cache may be behind the
// cache that the placement came from, so a lack of room is checked against the API server.
func (c *Confirmer) whyNodeCannotTake(ctx context.Context, a cluster.Attempt, name string, members []cluster.Member) (string, error) {
	refusing := model.Node{Refusals: c.Refusals.OnNode(name, time.Now())}
	for _, m := range members {
		if refusal := refusing.Refusal(&m.Role().Needs); refusal != nil {
			return "its node's kubelet has just refused such a Pod, with " + refusal.Reason, nil
		}
	}
	if describeShortage(a, members, c.Cache.Nodes.Get("", name), c.Cache.PodsOnNode(name)) == "" {
		return "", nil
	}
	node, err := c.API.GetNode(ctx, name)
	if err != nil {
		return "", err
	}
	pods, err := c.API.ListPodsOnNode(ctx, name)
	if err != nil {
		return "", err
	}
	return describeShortage(a, members, node, pods), nil
}

// describeShortage returns "" if the members fit on the node beside its other Pods. The node may be nil.
func describeShortage(a cluster.Attempt, members []cluster.Member, node *corev1.Node, pods []*corev1.Pod) string {
	if node == nil || !inspect.NodeReady(node) {
		return "its node is gone, or not ready"
	}
	needed := model.Resources{}
	memberPods := sets.New[types.NamespacedName]()
	for _, m := range members {
		needed.Add(m.Role().Needs.Requests, 1)
		memberPods.Insert(types.NamespacedName{Namespace: m.Namespace, Name: marks.PodName(a, m.Handle)})
	}
	free := model.ResourcesOf(node.Status.Allocatable)
	for _, pod := range pods {
		if !inspect.Finished(pod) && !memberPods.Has(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}) {
			free.Add(inspect.Requests(pod), -1)
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(needed)) {
		// Devices are checked when they are allocated.
		if needed[resource] > free[resource] && !model.IsDevice(resource) {
			return fmt.Sprintf("its node has %s %s left, and %s is needed",
				model.Quantity(resource, max(free[resource], 0)), resource, model.Quantity(resource, needed[resource]))
		}
	}
	return ""
}
