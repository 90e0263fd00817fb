package gateway

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// listNodes returns a page of the nodes of all clusters, with what each node holds.
func (g gateway) listNodes(ctx context.Context, _ string, request query.NodesRequest) (query.Page[query.Node], error) {
	if request.After != "" && !strings.Contains(request.After, "/") {
		return query.Page[query.Node]{}, errBadCursor
	}
	notes, err := g.slurmNodeNotes(ctx)
	if err != nil {
		return query.Page[query.Node]{}, unavailable(err)
	}
	reservedFor := reservedNodes(g.poolStatuses(ctx))

	pager := query.NewPager[query.Node](request.PageRequest)
	err = g.index.withGangsAndNodes(ctx, func(x *index) {
		for _, cluster := range inSortKeyOrder(g.Config.Clusters) {
			topology := g.Config.Pool(cluster.Pool).Topology
			for _, node := range x.nodes[cluster.Name] {
				pager.Offer(node.sortKey, node.sortKey > request.After, func() query.Node {
					view := x.describeNode(cluster, &node.Node)
					view.Rack = describeRack(&node.Node, topology)
					view.ReservedFor = reservedFor[nodeRef{cluster: cluster.Name, name: node.Name}]
					note := notes[nodes.NoteKey(cluster.Name, node.Name)]
					view.SlurmState = note.SlurmState
					view.Note = note.Message
					if !request.Brief {
						addLabelsAndTaints(&view, &node.Node)
					}
					return view
				})
			}
		}
	})
	return pager.Page, err
}

// inSortKeyOrder returns the clusters in the order of their nodes' sort keys, which differs from that of
// their names: "a-b/" comes before "a/".
func inSortKeyOrder(clusters []config.Cluster) []config.Cluster {
	return slices.SortedFunc(slices.Values(clusters), func(a, b config.Cluster) int {
		return cmp.Compare(a.Name+"/", b.Name+"/")
	})
}

// slurmNodeNotes returns what the owners of all Slurm pools have noted about their nodes.
func (g gateway) slurmNodeNotes(ctx context.Context) (nodes.NodeNotes, error) {
	all := nodes.NodeNotes{}
	for _, pool := range g.Config.Pools {
		if pool.Slurm == nil {
			continue
		}
		notes, err := g.nodeStore.NodeNotes(ctx, pool.Name)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, notes)
	}
	return all, nil
}

// reservedNodes maps each reserved node to the id of the gang that it is reserved for.
func reservedNodes(statuses map[string]model.PoolStatus) map[nodeRef]string {
	reservedFor := map[nodeRef]string{}
	for _, status := range statuses {
		// A pool lists nominations before the head's reservation. Going backward lets a nomination win a node that is in both.
		for _, reservation := range slices.Backward(status.Reservations) {
			for cluster, names := range reservation.Nodes {
				for _, name := range names {
					reservedFor[nodeRef{cluster: cluster, name: name}] = reservation.Gang.ID
				}
			}
		}
	}
	return reservedFor
}

// describeNode returns the node and what it holds, without its labels and taints.
func (x *index) describeNode(cluster config.Cluster, node *model.Node) query.Node {
	ref := nodeRef{cluster: cluster.Name, name: node.Name}
	allocated := x.allocatedOn(cluster.Name, node)
	hidePodsUnlessLimited(allocated, node.Allocatable)
	return query.Node{
		Name:        node.Name,
		Cluster:     cluster.Name,
		Pool:        cluster.Pool,
		Ready:       node.Ready,
		Cordoned:    node.Cordoned,
		Labels:      map[string]string{},
		Allocatable: node.Allocatable.Quantities(),
		Allocated:   allocated.Quantities(),
		Gangs:       x.holders(ref),
	}
}

// holders lists the gangs that hold room on a node. The gang with the most members there comes first.
func (x *index) holders(node nodeRef) []query.Holder {
	var holders []query.Holder
	for _, booked := range x.bookings[node] {
		firstOfGang := len(holders) == 0 || holders[len(holders)-1].ID != booked.gang.ID
		if firstOfGang {
			holders = append(holders, query.Holder{ID: booked.gang.ID, Queue: booked.gang.Queue, Name: booked.gang.Name})
		}
		holders[len(holders)-1].Members++
	}
	slices.SortFunc(holders, func(a, b query.Holder) int {
		return cmp.Or(cmp.Compare(b.Members, a.Members), cmp.Compare(a.ID, b.ID))
	})
	return holders
}

func addLabelsAndTaints(view *query.Node, node *model.Node) {
	view.Labels = node.Labels
	for _, taint := range node.Taints {
		view.Taints = append(view.Taints, taint.ToString())
	}
}

// describeRack lists the node's values of the topology labels, as "zone=1, rack=a".
// In a pool that names no topology, it uses the label "rack".
func describeRack(node *model.Node, topology []string) string {
	if len(topology) == 0 {
		topology = []string{"rack"}
	}
	var levels []string
	for _, label := range topology {
		if value, ok := node.Labels[label]; ok {
			withoutPrefix := label[strings.LastIndex(label, "/")+1:]
			levels = append(levels, withoutPrefix+"="+value)
		}
	}
	return strings.Join(levels, ", ")
}
