package gateway

import (
	"cmp"
	"context"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/gangs"
)

type tally struct {
	queued, running int
	held            model.Resources
}

// queues lists those in the configuration, and any other with a live gang.
func (g gateway) queues(ctx context.Context, queue string, request query.PageRequest) (query.Page[query.Queue], error) {
	tallies, total := map[string]*tally{}, map[string]float64{}
	for _, settings := range g.Config.Queues {
		if queue == gangs.AnyQueue || queue == settings.Name {
			tallies[settings.Name] = &tally{held: model.Resources{}}
		}
	}
	err := g.index.withNodes(ctx, func(x *index) {
		x.tally(queue, tallies)
		for _, cluster := range g.Config.Clusters {
			for _, n := range x.nodes[cluster.Name] {
				for resource, amount := range n.Allocatable {
					total[resource] += float64(amount)
				}
			}
		}
	})
	queues, standings, settings := map[string]query.Queue{}, g.standings(ctx), g.Config.Placement(config.Pool{}).Queues
	for name, t := range tallies {
		if _, limited := settings[name].Limits[pods]; !limited {
			delete(t.held, pods)
		}
		q := query.Queue{
			Name: name, Weight: cmp.Or(settings[name].Weight, 1), Queued: t.queued, Running: t.running,
			Allocated: t.held.Quantities(), Limits: settings[name].Limits.Quantities(), Pools: []query.Share{},
		}
		for resource, amount := range t.held {
			if total[resource] > 0 && resource != pods {
				q.Share = max(q.Share, float64(amount)/total[resource])
			}
		}
		for _, pool := range g.Config.Pools {
			if share, ok := standings[pool.Name].Shares[name]; ok {
				q.Pools = append(q.Pools, query.Share{Pool: pool.Name, Held: share.Held, Fair: share.Fair})
			}
		}
		queues[name] = q
	}
	return query.PageOf(queues, request), err
}

func (x *index) tally(queue string, tallies map[string]*tally) {
	for g := range x.live {
		if !g.in(queue) {
			continue
		}
		t := tallies[g.Queue]
		if t == nil {
			t = &tally{held: model.Resources{}}
			tallies[g.Queue] = t
		}
		if g.holdsRoom {
			t.running++
			t.held.Add(g.held, 1)
		} else {
			t.queued++
		}
	}
}
