package nodes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Confirmer checks that placed members may still go to their nodes, and fit there.
type Confirmer struct {
	API       *api.Client
	Cache     *cache.Cache
	Claims    *claims.Reader
	Refusals  *Refusals
	Evictions *Evictions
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
// cache that the placement came from, so any obstacle is checked against the API server.
// So is a node that may be in the middle of a drain.
func (c *Confirmer) whyNodeCannotTake(ctx context.Context, a cluster.Attempt, name string, members []cluster.Member) (string, error) {
	refusing := model.Node{Refusals: c.Refusals.OnNode(name, time.Now())}
	for _, m := range members {
		if refusal := refusing.Refusal(&m.Role().Needs); refusal != nil {
			return "its node's kubelet has just refused such a Pod, with " + refusal.Reason, nil
		}
	}
	cached := c.Cache.Nodes.Get("", name)
	settle := c.Evictions.doubt(name)
	if settle == nil && c.describeObstacle(a, members, cached, c.Cache.PodsHoldingNode(name)) == "" {
		return "", nil
	}
	node, err := c.API.GetNode(ctx, name)
	if err != nil {
		return "", err
	}
	if settle != nil && node != nil && cached != nil && node.ResourceVersion == cached.ResourceVersion {
		settle()
	}
	nominees := c.Cache.NomineesOnNode(name)
	pods, err := c.API.ListPodsOnNode(ctx, name)
	if err != nil {
		return "", err
	}
	return c.describeObstacle(a, members, node, cache.WithNominees(pods, nominees)), nil
}

// describeObstacle returns "" if the node suits the members, and they fit there beside its other Pods. The node may be nil.
func (c *Confirmer) describeObstacle(a cluster.Attempt, members []cluster.Member, node *corev1.Node, pods []*corev1.Pod) string {
	if node == nil || !inspect.NodeReady(node) {
		return "its node is gone, or not ready"
	}
	others := map[types.NamespacedName]*corev1.Pod{}
	for _, pod := range pods {
		others[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] = pod
	}
	needed := model.Resources{}
	for _, m := range members {
		name := types.NamespacedName{Namespace: m.Namespace, Name: marks.PodName(a, m.Handle)}
		isBound := others[name] != nil // The cache may be behind this member's Binding, and a cordon after that stops nothing.
		if why := describeMismatch(&m.Role().Needs, node); why != "" && !isBound {
			return why
		}
		delete(others, name)
		needed.Add(m.Role().Needs.Requests, 1)
	}
	// Devices and volumes are checked when their claims are met.
	backing := c.Claims.BackingClasses()
	maps.DeleteFunc(needed, func(resource string, _ int64) bool { return model.IsDevice(resource) || backing.BackOn(node, resource) })
	return describeShortage(needed, node, slices.Collect(maps.Values(others)))
}

// describeMismatch returns "" if a member with those needs may go to the node, whatever its room.
func describeMismatch(needs *model.Needs, node *corev1.Node) string {
	cordon := []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
	if _, stoppedByCordon := model.UntoleratedTaint(needs.Tolerations, cordon); node.Spec.Unschedulable && stoppedByCordon {
		return "its node has been cordoned"
	}
	converted := convertNode(node)
	if taint, found := model.UntoleratedTaint(needs.Tolerations, converted.Taints); found {
		return "its node now has the taint " + taint.ToString()
	}
	hasLabels := labels.SelectorFromValidatedSet(needs.NodeSelector).Matches(labels.Set(node.Labels))
	if !hasLabels || !claims.NodeMatches(node, needs.NodeAffinity) {
		return "its node's labels do not match its selector or node affinity"
	}
	if missing := converted.MissingFeatures(needs); len(missing) > 0 {
		return "its node does not declare the feature " + missing[0]
	}
	return ""
}

// describeShortage returns "" if the node has what is needed beside those Pods.
func describeShortage(needed model.Resources, node *corev1.Node, pods []*corev1.Pod) string {
	free := model.ResourcesOf(node.Status.Allocatable)
	for _, pod := range pods {
		if !inspect.Finished(pod) {
			free.Add(inspect.Requests(pod), -1)
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(needed)) {
		if needed[resource] > free[resource] {
			return fmt.Sprintf("its node has %s %s left, and %s is needed",
				model.Quantity(resource, max(free[resource], 0)), resource, model.Quantity(resource, needed[resource]))
		}
	}
	return ""
}
