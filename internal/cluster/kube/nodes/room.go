package nodes

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Room reports the cluster's nodes, their occupants and the disruption budgets, for placement.
type Room struct {
	Cache        *cache.Cache
	Claims       *claims.Reader
	Refusals     *Refusals
	Installation marks.Installation
	// ReportPinning makes an occupant name its Pod if the Pod pins CPUs, which matters on a Slurm pool.
	ReportPinning bool

	// counted has the resources of claim specs and attach limits that Nodes last reported. It is nil before the first call.
	counted atomic.Pointer[sets.Set[string]]
}

// Nodes returns the nodes in the order of their names, each with its devices, its room for volumes and its kubelet's refusals.
func (r *Room) Nodes() []model.Node {
	objects := cache.SortedByName(r.Cache.Nodes.All())
	offers, counted := r.Claims.Offers(objects)
	r.counted.Store(&counted)
	return r.describe(objects, offers)
}

// NodesNamed is [Room.Nodes] for those of the named nodes that exist.
func (r *Room) NodesNamed(_ context.Context, names []string) ([]model.Node, error) {
	var objects []*corev1.Node
	for _, name := range names {
		if object := r.Cache.Nodes.Get("", name); object != nil {
			objects = append(objects, object)
		}
	}
	offers, _ := r.Claims.Offers(objects)
	return r.describe(objects, offers), nil
}

func (r *Room) describe(objects []*corev1.Node, offers map[string]claims.Offer) []model.Node {
	var list []model.Node
	for _, object := range objects {
		node := convertNode(object)
		node.Allocatable.Add(offers[node.Name].Resources, 1)
		node.Aliases = offers[node.Name].Aliases
		node.Refusals = r.Refusals.OnNode(node.Name, time.Now())
		list = append(list, node)
	}
	return list
}

func convertNode(node *corev1.Node) model.Node {
	// A cordoned node has a taint too. The taint is dropped, because the cordon is the plainer reason to give a user.
	isCordonTaint := func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable }
	return model.Node{
		Name:             node.Name,
		Ready:            inspect.NodeReady(node),
		Cordoned:         node.Spec.Unschedulable,
		Labels:           node.Labels,
		Taints:           slices.DeleteFunc(slices.Clone(node.Spec.Taints), isCordonTaint),
		Allocatable:      model.ResourcesOf(node.Status.Allocatable),
		DeclaredFeatures: node.Status.DeclaredFeatures,
	}
}

// Budgets returns the PodDisruptionBudgets in the order of their names.
func (r *Room) Budgets() []model.Budget {
	var budgets []model.Budget
	for _, budget := range cache.SortedByName(r.Cache.Budgets.All()) {
		budgets = append(budgets, model.Budget{
			Namespace: budget.Namespace,
			Selector:  budget.Spec.Selector,
			Allowed:   int(budget.Status.DisruptionsAllowed),
		})
	}
	return budgets
}
