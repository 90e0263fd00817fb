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
	"github.com/muster-scheduler/muster/internal/input/config"
)

// Room reports the cluster's nodes, their occupants and the disruption budgets, for placement.
type Room struct {
	Cache        *cache.Cache
	Claims       *claims.Reader
	Refusals     *Refusals
	Installation marks.Installation
	Settings     *config.Kubernetes
	// ReportPinning makes an occupant name its Pod if the Pod pins CPUs, which matters on a Slurm pool.
	ReportPinning bool

	// reportedSpecs has the resources of claim specs that Nodes last counted. It is nil before the first call.
	reportedSpecs atomic.Pointer[sets.Set[string]]
}

// Nodes returns the nodes in the order of their names, each with its devices and its kubelet's refusals.
func (r *Room) Nodes() []model.Node {
	objects := cache.SortedByName(r.Cache.Nodes.All())
	devices, specResources := r.Claims.Allocatable(objects)
	r.reportedSpecs.Store(&specResources)
	return r.describe(objects, devices)
}

// NodesNamed is [Room.Nodes] for those of the named nodes that exist.
func (r *Room) NodesNamed(_ context.Context, names []string) ([]model.Node, error) {
	var objects []*corev1.Node
	for _, name := range names {
		if object := r.Cache.Nodes.Get("", name); object != nil {
			objects = append(objects, object)
		}
	}
	devices, _ := r.Claims.Allocatable(objects)
	return r.describe(objects, devices), nil
}

func (r *Room) describe(objects []*corev1.Node, devices map[string]model.Resources) []model.Node {
	var list []model.Node
	for _, object := range objects {
		node := convertNode(object)
		node.Allocatable.Add(devices[node.Name], 1)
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
