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

// pods is shown only where something limits it.
const pods = "pods"

func (g gateway) nodes(ctx context.Context, _ string, request query.NodesRequest) (p query.Page[query.Node], err error) {
	if request.After != "" && !strings.Contains(request.After, "/") {
		return p, errBadCursor
	}
	notes, reservedFor := nodes.NodeNotes{}, map[site]string{}
	for _, pool := range g.Config.Pools {
		if pool.Slurm == nil {
			continue
		}
		ofPool, err := g.nodeStore.NodeNotes(ctx, pool.Name)
		if err != nil {
			return p, passing(err)
		}
		maps.Copy(notes, ofPool)
	}
	for _, standing := range g.standings(ctx) {
		for _, r := range slices.Backward(standing.Reservations) { // a claim goes before the head
			for cluster, nodes := range r.Nodes {
				for _, node := range nodes {
					reservedFor[site{cluster, node}] = r.Gang.ID
				}
			}
		}
	}
	clusters := slices.SortedFunc(slices.Values(g.Config.Clusters), func(a, b config.Cluster) int { return cmp.Compare(a.Name+"/", b.Name+"/") })
	pager := query.NewPager[query.Node](request.PageRequest)
	err = g.index.withNodes(ctx, func(x *index) {
		for _, cluster := range clusters {
			topology := g.Config.Pool(cluster.Pool).Topology
			for _, n := range x.nodes[cluster.Name] {
				pager.Offer(n.key, n.key > request.After, func() query.Node {
					view, note := x.describeNode(cluster, &n.Node, request.Brief), notes[nodes.NoteKey(cluster.Name, n.Name)]
					view.Rack, view.ReservedFor = rack(&n.Node, topology), reservedFor[site{cluster.Name, n.Name}]
					view.SlurmState, view.Note = note.SlurmState, note.Message
					return view
				})
			}
		}
	})
	return pager.Page, err
}

func (x *index) describeNode(cluster config.Cluster, n *model.Node, brief bool) query.Node {
	at, allocated := site{cluster.Name, n.Name}, model.Resources{}
	x.addAllocated(allocated, at)
	if _, limited := n.Allocatable[pods]; !limited {
		delete(allocated, pods)
	}
	view := query.Node{
		Name: n.Name, Cluster: cluster.Name, Pool: cluster.Pool, Ready: n.Ready, Cordoned: n.Cordoned, Labels: map[string]string{},
		Allocatable: n.Allocatable.Quantities(), Allocated: allocated.Quantities(),
	}
	for _, s := range x.seats[at] { // a gang's are together
		if len(view.Gangs) == 0 || view.Gangs[len(view.Gangs)-1].ID != s.gang.ID {
			view.Gangs = append(view.Gangs, query.Holder{ID: s.gang.ID, Queue: s.gang.Queue, Name: s.gang.Name})
		}
		view.Gangs[len(view.Gangs)-1].Members++
	}
	slices.SortFunc(view.Gangs, func(a, b query.Holder) int { return cmp.Or(b.Members-a.Members, cmp.Compare(a.ID, b.ID)) })
	if !brief {
		view.Labels = n.Labels
		for _, taint := range n.Taints {
			view.Taints = append(view.Taints, taint.ToString())
		}
	}
	return view
}

// rack goes by the label "rack" in a pool that names no topology.
func rack(n *model.Node, topology []string) string {
	if len(topology) == 0 {
		topology = []string{"rack"}
	}
	var levels []string
	for _, label := range topology {
		if value, ok := n.Labels[label]; ok {
			levels = append(levels, label[strings.LastIndex(label, "/")+1:]+"="+value)
		}
	}
	return strings.Join(levels, ", ")
}
