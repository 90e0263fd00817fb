package plan

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/services/slurm/api"
)

// NodeID names a node as its cluster does.
type NodeID struct {
	Cluster string
	Name    string
}

// poolNodes are the pool's nodes, as Slurm has them and as the clusters do.
type poolNodes struct {
	clusters []string
	// label, if set, is the label whose value is a node's name in Slurm.
	label string

	slurm     []api.Node
	slurmRead bool
	// inventories are by cluster.
	inventories map[string][]model.Node
	occupants   map[NodeID]occupants

	// usable is a cache, by the digest of some roles' needs. Any change to a node clears it.
	usable map[string]*usableNodes
}

// occupants sums up other schedulers' Pods on a node, of which Slurm knows nothing.
type occupants struct {
	requests model.Resources
	// pinning are the Pods for which the kubelet would pin CPUs, each as namespace/name.
	pinning []string
}

func newPoolNodes(clusters []string, label string) poolNodes {
	return poolNodes{
		clusters:    clusters,
		label:       label,
		inventories: map[string][]model.Node{},
		occupants:   map[NodeID]occupants{},
		usable:      map[string]*usableNodes{},
	}
}

// SetNodes replaces a cluster's nodes.
func (p *Planner) SetNodes(cluster string, nodes []model.Node) {
	p.nodes.inventories[cluster] = slices.Clone(nodes)
	clear(p.nodes.usable)
}

// SetNode adds or changes one node. A new node goes last.
func (p *Planner) SetNode(cluster string, node model.Node) {
	inventory := p.nodes.inventories[cluster]
	if i := slices.IndexFunc(inventory, isNamed(node.Name)); i >= 0 {
		inventory[i] = node
	} else {
		p.nodes.inventories[cluster] = append(inventory, node)
	}
	clear(p.nodes.usable)
}

// RemoveNode takes a node off its cluster's list.
func (p *Planner) RemoveNode(cluster, name string) {
	p.nodes.inventories[cluster] = slices.DeleteFunc(p.nodes.inventories[cluster], isNamed(name))
	clear(p.nodes.usable)
}

func isNamed(name string) func(model.Node) bool {
	return func(node model.Node) bool { return node.Name == name }
}

// SetOccupants replaces a node's occupants.
func (p *Planner) SetOccupants(node NodeID, list []model.Occupant) {
	clear(p.nodes.usable)
	if len(list) == 0 {
		delete(p.nodes.occupants, node)
		return
	}
	sum := occupants{requests: model.Resources{}}
	for _, occupant := range list {
		sum.requests.Add(occupant.Requests, 1)
		if occupant.Pinning != "" {
			sum.pinning = append(sum.pinning, occupant.Namespace+"/"+occupant.Pinning)
		}
	}
	p.nodes.occupants[node] = sum
}

// setSlurmNodes keeps the cache if only states have changed, since Slurm heeds those itself.
func (n *poolNodes) setSlurmNodes(nodes []api.Node) {
	sameNames := slices.EqualFunc(nodes, n.slurm, func(a, b api.Node) bool { return a.Name == b.Name })
	if !sameNames {
		clear(n.usable)
	}
	n.slurm = nodes
	n.slurmRead = true
}

func (n *poolNodes) slurmName(node *model.Node) string {
	if name := node.Labels[n.label]; name != "" {
		return name
	}
	return node.Name
}

// namesInCluster translates Slurm's names for nodes into a cluster's. It leaves out the nodes that the cluster lacks.
func (n *poolNodes) namesInCluster(cluster string, slurmNames []string) []string {
	var names []string
	inventory := n.inventories[cluster]
	for i := range inventory {
		if slices.Contains(slurmNames, n.slurmName(&inventory[i])) {
			names = append(names, inventory[i].Name)
		}
	}
	return names
}
