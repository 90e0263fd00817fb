package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
)

// usableNodes divides Slurm's nodes into those on which every one of some roles could run, and the rest.
type usableNodes struct {
	// nodes are the usable nodes, by their names in Slurm.
	nodes map[string]NodeID
	// unusable has Slurm's names for the rest. Comparing unusableDigest shows whether the list has changed.
	unusable       []string
	unusableDigest string
	// causes counts the unusable nodes by what is wrong with them.
	causes map[string]int
	// obstacle, if it has a reason, keeps a role from running on any node.
	obstacle gang.Wait
}

// usableBy considers only the roles that have members.
func (n *poolNodes) usableBy(roles []model.Role) *usableNodes {
	var needs []model.Needs
	for i := range roles {
		if roles[i].Count > 0 {
			needs = append(needs, roles[i].Needs)
		}
	}
	key := digest(needs)
	if n.usable[key] == nil {
		n.usable[key] = n.findUsable(needs)
	}
	return n.usable[key]
}

func (n *poolNodes) findUsable(needs []model.Needs) *usableNodes {
	u := &usableNodes{nodes: map[string]NodeID{}, causes: map[string]int{}}
	for i := range needs {
		if obstacle := gang.Obstacle(&needs[i]); obstacle.Reason != "" {
			u.obstacle = obstacle
		}
	}
	suitable, causes := n.checkClusterNodes(needs)
	for _, node := range n.slurm {
		if id, ok := suitable[node.Name]; ok {
			u.nodes[node.Name] = id
			continue
		}
		u.unusable = append(u.unusable, node.Name)
		u.causes[cmp.Or(causes[node.Name], "unknown to the cluster")]++
	}
	u.unusableDigest = digest(u.unusable)
	return u
}

// checkClusterNodes returns the clusters' nodes that meet all the needs, and what is wrong with each of the rest.
// Both maps are by the node's name in Slurm.
func (n *poolNodes) checkClusterNodes(needs []model.Needs) (suitable map[string]NodeID, causes map[string]string) {
	suitable = map[string]NodeID{}
	causes = map[string]string{}
	for _, cluster := range slices.Backward(n.clusters) { // of two nodes with one name, the first cluster's wins
		inventory := n.inventories[cluster]
		for i, feasible := range placement.FeasibleNodes(needs, cluster, inventory) {
			node := &inventory[i]
			id := NodeID{Cluster: cluster, Name: node.Name}
			name := n.slurmName(node)
			switch {
			case feasible && hasRoom(needs, node.Allocatable, n.occupants[id].requests):
				suitable[name] = id
			case feasible && hasRoom(needs, node.Allocatable, nil):
				causes[name] = "with too little room beside other schedulers' Pods"
			case !node.Ready || node.Cordoned:
				causes[name] = "cordoned or not ready"
			default:
				causes[name] = "too small, tainted or not matching"
			}
		}
	}
	return suitable, causes
}

// hasRoom reports whether a node has room for one member with any of the needs.
func hasRoom(needs []model.Needs, allocatable, taken model.Resources) bool {
	for _, need := range needs {
		for name, amount := range need.Requests {
			if amount > allocatable[name]-taken[name] {
				return false
			}
		}
	}
	return true
}

// hasSlurmName reports whether the node with that name in Slurm is usable.
func (u *usableNodes) hasSlurmName(slurmName string) bool {
	_, ok := u.nodes[slurmName]
	return ok
}

// hasNode reports whether a cluster's node is usable.
func (u *usableNodes) hasNode(node NodeID) bool {
	for _, usable := range u.nodes {
		if usable == node {
			return true
		}
	}
	return false
}

// shortage says why that many members cannot each have a node. It has no reason if they can.
func (u *usableNodes) shortage(members int) gang.Wait {
	if u.obstacle.Reason != "" {
		return u.obstacle
	}
	if len(u.nodes) >= members {
		return gang.Wait{}
	}
	return gang.Wait{
		Reason:  events.ReasonNoMatchingNodes,
		Message: fmt.Sprintf("needs a node for each of %d members, and %s", members, u.describe()),
	}
}

func (u *usableNodes) describe() string {
	parts := []string{fmt.Sprintf("it can run on %d of Slurm's %d nodes", len(u.nodes), len(u.nodes)+len(u.unusable))}
	for _, cause := range slices.Sorted(maps.Keys(u.causes)) {
		parts = append(parts, fmt.Sprint(u.causes[cause], " ", cause))
	}
	return strings.Join(parts, "; ")
}
