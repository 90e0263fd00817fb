package placement

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// node outlives its absence from an inventory, so that what is booked on it
// still is if it returns.
type node struct {
	model.Node
	cluster string
	index   int // in inventory.nodes, or -1
	// reported is false for one that its cluster does not list.
	reported  bool
	occupancy *occupancy // nil if it has never had occupants
}

func (n *node) label(key string) (string, bool) {
	if key == model.ClusterLabel {
		return n.cluster, true
	}
	value, ok := n.Labels[key]
	return value, ok
}

func (n *node) has(key string) bool {
	_, ok := n.label(key)
	return ok
}

// cluster is a cluster's nodes: those that it last reported, in its order, and
// by name all that have ever been heard of.
type cluster struct {
	reported []*node
	known    map[string]*node
	budgets  map[string][]*budget // by namespace
}

// SetNodes replaces a cluster's nodes. If any has changed, that costs a pass
// over every node and gang.
func (e *Engine) SetNodes(name string, nodes []model.Node) {
	c := e.cluster(name, len(nodes))
	if slices.EqualFunc(c.reported, nodes, func(old *node, n model.Node) bool { return reflect.DeepEqual(old.Node, n) }) {
		return
	}
	for _, n := range c.reported {
		n.index, n.reported = -1, false
	}
	c.reported = make([]*node, len(nodes))
	for i := range nodes {
		c.reported[i] = c.node(name, nodes[i].Name)
		c.reported[i].Node, c.reported[i].reported = nodes[i], true
	}
	e.rebuild()
}

func (e *Engine) cluster(name string, size int) *cluster {
	if e.clusters[name] == nil {
		e.clusters[name] = &cluster{known: make(map[string]*node, size)}
	}
	return e.clusters[name]
}

func (c *cluster) node(cluster, name string) *node {
	n := c.known[name]
	if n == nil {
		n = &node{Node: model.Node{Name: name}, cluster: cluster, index: -1}
		c.known[name] = n
	}
	return n
}

func (e *Engine) node(slot gang.Slot) *node {
	return e.cluster(slot.Cluster, 0).node(slot.Cluster, slot.Node)
}

// Every member takes one of its node's pods, which is resource 0.
const (
	pods          = 0
	unlimitedPods = 1 << 40
)

// inventory numbers the ready nodes and their resources. It never changes; when
// the nodes do, the engine makes another, and whatever hangs on this one goes.
type inventory struct {
	nodes       []*node
	resources   []string
	allocatable []int64   // by node, then resource
	total       []float64 // by resource; 0 for those that are no part of a share, such as pods
	restricted  bool      // some node is cordoned or tainted
	refusing    bool      // some node has refusals
	hierarchy   []string
	layouts     map[layoutKey]*layout
	partitions  map[string]*partition
}

func newInventory(clusters map[string]*cluster, hierarchy []string) *inventory {
	inv := &inventory{
		hierarchy: hierarchy, resources: []string{string(corev1.ResourcePods)},
		layouts: map[layoutKey]*layout{}, partitions: map[string]*partition{},
	}
	for _, name := range slices.Sorted(maps.Keys(clusters)) {
		inv.nodes = slices.Grow(inv.nodes, len(clusters[name].reported))
		for _, n := range clusters[name].reported {
			n.index = -1
			if n.Ready {
				n.index, inv.nodes = len(inv.nodes), append(inv.nodes, n)
				inv.restricted = inv.restricted || n.Cordoned || len(n.Taints) > 0
				inv.refusing = inv.refusing || len(n.Refusals) > 0
			}
		}
	}
	for !inv.count() { //nolint:revive // each pass that fails has learnt of more resources
	}
	return inv
}

// count fills in the amounts. It stops at a node with resources that are new to it.
func (inv *inventory) count() bool {
	inv.allocatable, inv.total = make([]int64, 0, len(inv.nodes)*len(inv.resources)), make([]float64, len(inv.resources))
	for _, n := range inv.nodes {
		found := 0
		for r, name := range inv.resources {
			amount, ok := n.Allocatable[name]
			if ok {
				found++
			} else if r == pods {
				amount = unlimitedPods
			}
			inv.allocatable, inv.total[r] = append(inv.allocatable, amount), inv.total[r]+float64(amount)
		}
		if found < len(n.Allocatable) {
			for _, name := range slices.Sorted(maps.Keys(n.Allocatable)) {
				if !slices.Contains(inv.resources, name) {
					inv.resources = append(inv.resources, name)
				}
			}
			return false
		}
	}
	for r, name := range inv.resources {
		if r == pods || model.IsClaimCapacity(name) {
			inv.total[r] = 0
		}
	}
	return true
}

// dominant is the largest fraction of any one resource that amounts make up.
func dominant[T int64 | float64](inv *inventory, amounts []T) (share float64) {
	for r, total := range inv.total {
		if total > 0 {
			share = max(share, float64(amounts[r])/total)
		}
	}
	return share
}
