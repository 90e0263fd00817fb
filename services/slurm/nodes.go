package slurm

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/placement"
	"github.com/muster-scheduler/muster/internal/slurmrest"
	"github.com/muster-scheduler/muster/internal/store"
	"github.com/muster-scheduler/muster/internal/work"
)

// nodes are the pool's, as Slurm has them and as its clusters do.
type nodes struct {
	label string
	// slurm is nil until it has been read.
	slurm     []slurmrest.Node
	clusters  []string
	inventory map[string][]placement.Node
	// usable is by the digest of some roles' needs, for as long as no node changes.
	usable map[string]*usable

	// pinned has, by cluster and shard, the Pods that pin CPUs on each node.
	pinned map[string]*[store.Shards]map[string][]string
	notes  store.NodeNotes
}

// usable is which of Slurm's nodes every one of some roles could run on.
type usable struct {
	// slots are by Slurm's name.
	slots    map[string]gang.Slot
	unusable []string
	// closed counts those of unusable that are cordoned or not ready, which may pass.
	closed      int
	digest      string
	unsupported string
}

func (n *nodes) slurmName(node *placement.Node) string {
	if name := node.Labels[n.label]; name != "" {
		return name
	}
	return node.Name
}

// usableBy goes by the roles that have members.
func (n *nodes) usableBy(roles []gang.Role) *usable {
	var needs []gang.Needs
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

func (n *nodes) judge(needs []gang.Needs) *usable {
	u, slots, closed := &usable{slots: map[string]gang.Slot{}}, map[string]gang.Slot{}, map[string]bool{}
	for _, need := range needs {
		if need.Unsupported != "" {
			u.unsupported = need.Unsupported
		}
	}
	for _, cluster := range slices.Backward(n.clusters) { // of two with one name, the first wins
		for i, suits := range placement.Suit(needs, cluster, n.inventory[cluster]) {
			if node := &n.inventory[cluster][i]; suits {
				slots[n.slurmName(node)] = gang.Slot{Cluster: cluster, Node: node.Name}
			} else if !node.Ready || node.Cordoned {
				closed[n.slurmName(node)] = true
			}
		}
	}
	for _, node := range n.slurm {
		if slot, ok := slots[node.Name]; ok {
			u.slots[node.Name] = slot
		} else if u.unusable = append(u.unusable, node.Name); closed[node.Name] {
			u.closed++
		}
	}
	u.digest = digest(u.unusable)
	return u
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
	if u.unsupported != "" {
		return gang.Wait{Reason: events.ReasonUnsupported, Message: u.unsupported}
	} else if len(u.slots) >= members {
		return gang.Wait{}
	}
	return gang.Wait{Reason: events.ReasonNoMatchingNodes, Message: fmt.Sprintf(
		"needs %d nodes, and can run on %d of Slurm's %d; %d are cordoned or not ready, and the rest are unknown to its cluster, too small, "+
			"or ruled out by taints or affinity", members, len(u.slots), len(u.slots)+len(u.unusable), u.closed)}
}

func (o *owner) readSlurmNodes(ctx context.Context) {
	var list []slurmrest.Node
	if !o.read(func() (err error) { list, err = o.slurm.Nodes(ctx); return err }) {
		return
	}
	if !slices.EqualFunc(list, o.nodes.slurm, func(a, b slurmrest.Node) bool { return a.Name == b.Name }) {
		o.nodesAreNew()
	}
	o.nodes.slurm = append([]slurmrest.Node{}, list...)
}

func (o *owner) nodesAreNew() {
	clear(o.nodes.usable)
	for _, g := range o.gangs {
		if g.heldBack.Reason == events.ReasonNoMatchingNodes {
			g.retryAt = g.SubmittedAt
		}
	}
}

func (o *owner) loadNodes(ctx context.Context) (err error) {
	o.nodes = nodes{
		label: o.settings.NodeLabel, clusters: o.Config.ClustersIn(o.pool), usable: map[string]*usable{},
		inventory: map[string][]placement.Node{}, pinned: map[string]*[store.Shards]map[string][]string{},
	}
	if o.nodes.notes, err = o.Store.NodeNotes(ctx, o.pool); err != nil {
		return err
	}
	var everything []work.NodeChange
	for _, cluster := range o.nodes.clusters {
		o.nodes.pinned[cluster] = new([store.Shards]map[string][]string)
		everything = append(everything, work.NodeChange{Cluster: cluster})
		for shard := range store.Shards {
			everything = append(everything, work.NodeChange{Cluster: cluster, Shards: []int{shard}})
		}
	}
	return o.readNodes(ctx, everything)
}

func (o *owner) readNodes(ctx context.Context, changes []work.NodeChange) error {
	for _, change := range changes {
		if !slices.Contains(o.nodes.clusters, change.Cluster) {
			continue
		}
		if len(change.Shards) == 0 {
			inventory, err := o.Store.Inventory(ctx, change.Cluster)
			if err != nil {
				return err
			}
			o.nodes.inventory[change.Cluster] = inventory.Nodes
			o.nodesAreNew()
		}
		for _, shard := range change.Shards {
			occupants, err := o.Store.Occupants(ctx, change.Cluster, shard)
			if err != nil {
				return err
			}
			o.nodes.pinned[change.Cluster][shard] = pinning(occupants)
		}
	}
	return nil
}
