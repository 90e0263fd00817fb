package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/muster-scheduler/muster/internal/config"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/query"
	"github.com/muster-scheduler/muster/internal/store"
)

// pods is shown only where something limits it.
const pods = "pods"

// liveGangs has each gang once, which a scan alone does not promise.
func (g gateway) liveGangs(ctx context.Context, queue string) (map[string]gang.Record, error) {
	gangs := map[string]gang.Record{}
	return gangs, g.Store.ScanLive(ctx, queue, func(r gang.Record) error {
		gangs[r.ID] = r
		return nil
	})
}

// book adds what a gang holds to the totals that key picks.
func book[K comparable](totals map[K]gang.Resources, r *gang.Record, key func(gang.Slot) K) {
	for _, rank := range r.Seated() {
		m := &r.Members[rank]
		add(totals, key(m.Slot), r.Roles[m.Role].Needs.Requests)
		totals[key(m.Slot)][pods]++
	}
}

func add[K comparable](totals map[K]gang.Resources, key K, amounts gang.Resources) {
	if totals[key] == nil {
		totals[key] = gang.Resources{}
	}
	totals[key].Add(amounts, 1)
}

func (g gateway) bookOccupants(ctx context.Context, totals map[[2]string]gang.Resources, cluster config.Cluster) error {
	for shard := 0; shard < store.Shards && cluster.Kubernetes != nil; shard++ {
		byNode, err := g.Store.Occupants(ctx, cluster.Name, shard)
		if err != nil {
			return err
		}
		for node, occupants := range byNode {
			for _, o := range occupants {
				add(totals, [2]string{cluster.Name, node}, o.Requests)
			}
		}
	}
	return nil
}

func (g gateway) nodes(ctx context.Context, _ string, request query.PageRequest) (p query.Page[query.Node], err error) {
	gangs, err := g.liveGangs(ctx, store.AnyQueue)
	if err != nil {
		return p, err
	}
	allocated := map[[2]string]gang.Resources{}
	for _, r := range gangs {
		book(allocated, &r, func(s gang.Slot) [2]string { return [2]string{s.Cluster, s.Node} })
	}
	nodes := map[string]query.Node{}
	for _, cluster := range g.Config.Clusters {
		inventory, err := g.Store.Inventory(ctx, cluster.Name)
		notes, notesErr := g.Store.NodeNotes(ctx, cluster.Pool)
		if err := errors.Join(err, notesErr, g.bookOccupants(ctx, allocated, cluster)); err != nil {
			return p, err
		}
		for i, n := range inventory.Nodes {
			if _, limited := n.Allocatable[pods]; !limited {
				delete(allocated[[2]string{cluster.Name, n.Name}], pods)
			}
			var taints []string
			for _, taint := range n.Taints {
				taints = append(taints, taint.ToString())
			}
			note := notes[store.NoteKey(cluster.Name, n.Name)]
			nodes[fmt.Sprintf("%s/%09d", cluster.Name, i)] = query.Node{
				Name: n.Name, Cluster: cluster.Name, Pool: cluster.Pool, Ready: n.Ready, Cordoned: n.Cordoned, Labels: n.Labels, Taints: taints,
				Allocatable: n.Allocatable.Quantities(), Allocated: allocated[[2]string{cluster.Name, n.Name}].Quantities(),
				SlurmState: note.SlurmState, Note: note.Message,
			}
		}
	}
	return page(nodes, request.After), nil
}

// queues lists those in the configuration, and any other with a live gang.
func (g gateway) queues(ctx context.Context, queue string, request query.PageRequest) (p query.Page[query.Queue], err error) {
	gangs, err := g.liveGangs(ctx, queue)
	if err != nil {
		return p, err
	}
	queues, allocated := map[string]query.Queue{}, map[string]gang.Resources{}
	for _, settings := range g.Config.Queues {
		if queue == store.AnyQueue || queue == settings.Name {
			queues[settings.Name] = query.Queue{}
		}
	}
	for _, r := range gangs {
		q := queues[r.Queue]
		if r.HoldsRoom() {
			q.Running++
		} else if !r.State.Final() {
			q.Queued++
		}
		queues[r.Queue] = q
		book(allocated, &r, func(gang.Slot) string { return r.Queue })
	}

	total, err := g.capacity(ctx)
	settings := g.Config.Placement(config.Pool{}).Queues
	for name, q := range queues {
		if _, limited := settings[name].Limits[pods]; !limited {
			delete(allocated[name], pods)
		}
		q.Name, q.Allocated = name, allocated[name].Quantities()
		q.Weight, q.Limits = cmp.Or(settings[name].Weight, 1), settings[name].Limits.Quantities()
		for resource, amount := range allocated[name] {
			if total[resource] > 0 && resource != pods {
				q.Share = max(q.Share, float64(amount)/total[resource])
			}
		}
		queues[name] = q
	}
	return page(queues, request.After), err
}

func (g gateway) capacity(ctx context.Context) (map[string]float64, error) {
	total := map[string]float64{}
	for _, cluster := range g.Config.Clusters {
		inventory, err := g.Store.Inventory(ctx, cluster.Name)
		if err != nil {
			return nil, err
		}
		for _, n := range inventory.Nodes {
			for resource, amount := range n.Allocatable {
				total[resource] += float64(amount)
			}
		}
	}
	return total, nil
}
