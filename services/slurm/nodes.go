package slurm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
	nodestore "github.com/muster-scheduler/muster/internal/state/nodes"
	"github.com/muster-scheduler/muster/services/slurm/rest"
)

// nodes are the pool's, as Slurm has them and as its clusters do.
type nodes struct {
	label string
	// slurm is nil until it has been read.
	slurm     []rest.Node
	clusters  []string
	inventory map[string][]model.Node
	// usable is by the digest of some roles' needs, for as long as no node changes.
	usable map[string]*usable

	// others is by cluster, shard and node.
	others map[string]*[nodestore.Shards]map[string]others
	notes  nodestore.NodeNotes
}

// others is what other schedulers' Pods do to a node, of which Slurm knows nothing.
type others struct {
	Requests model.Resources
	// Pinning are the Pods for which the kubelet would pin CPUs.
	Pinning []string
}

func summarise(occupants nodestore.Occupants) map[string]others {
	byNode := map[string]others{}
	for node, list := range occupants {
		sum := others{Requests: model.Resources{}}
		for _, o := range list {
			sum.Requests.Add(o.Requests, 1)
			if o.Pinning != "" {
				sum.Pinning = append(sum.Pinning, o.Namespace+"/"+o.Pinning)
			}
		}
		byNode[node] = sum
	}
	return byNode
}

func (n *nodes) othersOn(cluster, node string) others {
	return n.others[cluster][nodestore.ShardOf(node)][node]
}

// usable is which of Slurm's nodes every one of some roles could run on.
type usable struct {
	// slots are by Slurm's name.
	slots    map[string]gang.Slot
	unusable []string
	// causes counts those of unusable by why they are.
	causes   map[string]int
	digest   string
	obstacle gang.Wait
}

func (n *nodes) slurmName(node *model.Node) string {
	if name := node.Labels[n.label]; name != "" {
		return name
	}
	return node.Name
}

// usableBy goes by the roles that have members.
func (n *nodes) usableBy(roles []model.Role) *usable {
	var needs []model.Needs
	for i := range roles {
		if roles[i].Count > 0 {
			needs = append(needs, roles[i].Needs)
		}
	}
	key := digest(needs)
	if n.usable[key] == nil {
		n.usable[key] = n.judge(needs)
	}
	return n.usable[key]
}

func (n *nodes) judge(needs []model.Needs) *usable {
	u, slots, causes := &usable{slots: map[string]gang.Slot{}, causes: map[string]int{}}, map[string]gang.Slot{}, map[string]string{}
	for _, need := range needs {
		if obstacle := gang.Obstacle(&need); obstacle.Reason != "" {
			u.obstacle = obstacle
		}
	}
	for _, cluster := range slices.Backward(n.clusters) { // of two with one name, the first wins
		for i, suits := range placement.FeasibleNodes(needs, cluster, n.inventory[cluster]) {
			switch node := &n.inventory[cluster][i]; {
			case suits && hasRoom(needs, node.Allocatable, n.othersOn(cluster, node.Name).Requests):
				slots[n.slurmName(node)] = gang.Slot{Cluster: cluster, Node: node.Name}
			case suits && hasRoom(needs, node.Allocatable, nil):
				causes[n.slurmName(node)] = "with too little room beside other schedulers' Pods"
			case !node.Ready || node.Cordoned:
				causes[n.slurmName(node)] = "cordoned or not ready"
			default:
				causes[n.slurmName(node)] = "too small, tainted or not matching"
			}
		}
	}
	for _, node := range n.slurm {
		if slot, ok := slots[node.Name]; ok {
			u.slots[node.Name] = slot
		} else {
			u.unusable = append(u.unusable, node.Name)
			u.causes[cmp.Or(causes[node.Name], "unknown to the cluster")]++
		}
	}
	u.digest = digest(u.unusable)
	return u
}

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

func (u *usable) describe() string {
	parts := []string{fmt.Sprintf("it can run on %d of Slurm's %d nodes", len(u.slots), len(u.slots)+len(u.unusable))}
	for _, cause := range slices.Sorted(maps.Keys(u.causes)) {
		parts = append(parts, fmt.Sprint(u.causes[cause], " ", cause))
	}
	return strings.Join(parts, "; ")
}

func (u *usable) has(slot gang.Slot) bool {
	for _, other := range u.slots {
		if other.Cluster == slot.Cluster && other.Node == slot.Node {
			return true
		}
	}
	return false
}

// lack says why that many members cannot be asked for, if so.
func (u *usable) lack(members int) gang.Wait {
	if u.obstacle.Reason != "" {
		return u.obstacle
	} else if len(u.slots) >= members {
		return gang.Wait{}
	}
	return gang.Wait{Reason: events.ReasonNoMatchingNodes, Message: fmt.Sprintf("needs a node for each of %d members, and %s", members, u.describe())}
}

func (o *owner) readSlurmNodes(ctx context.Context) {
	var list []rest.Node
	if !o.read(func() (err error) { list, err = o.slurm.Nodes(ctx); return err }) {
		return
	}
	if !slices.EqualFunc(list, o.nodes.slurm, func(a, b rest.Node) bool { return a.Name == b.Name }) {
		clear(o.nodes.usable)
	}
	o.nodes.slurm = append([]rest.Node{}, list...)
}

func (o *owner) loadNodes(ctx context.Context) (err error) {
	o.nodes = nodes{
		label: o.settings.NodeLabel, clusters: o.Config.ClustersIn(o.pool), usable: map[string]*usable{},
		inventory: map[string][]model.Node{}, others: map[string]*[nodestore.Shards]map[string]others{},
	}
	o.nodes.notes, err = o.nodeStore.NodeNotes(ctx, o.pool)
	if err != nil {
		return err
	}
	var everything []nodestore.Change
	for _, cluster := range o.nodes.clusters {
		o.nodes.others[cluster] = new([nodestore.Shards]map[string]others)
		everything = append(everything, nodestore.Change{Cluster: cluster})
		for shard := range nodestore.Shards {
			everything = append(everything, nodestore.Change{Cluster: cluster, Shards: []int{shard}})
		}
	}
	return o.readNodes(ctx, everything)
}

func (o *owner) readNodes(ctx context.Context, changes []nodestore.Change) error {
	for _, change := range changes {
		if !slices.Contains(o.nodes.clusters, change.Cluster) {
			continue
		}
		if len(change.Shards) == 0 {
			inventory, err := o.nodeStore.Inventory(ctx, change.Cluster)
			if err != nil {
				return err
			}
			o.nodes.inventory[change.Cluster] = inventory.Nodes
			clear(o.nodes.usable)
		}
		for _, shard := range change.Shards {
			occupants, err := o.nodeStore.Occupants(ctx, change.Cluster, shard)
			if err != nil {
				return err
			}
			o.nodes.others[change.Cluster][shard] = summarise(occupants)
			clear(o.nodes.usable)
		}
	}
	return nil
}
