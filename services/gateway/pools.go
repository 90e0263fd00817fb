package gateway

import (
	"context"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// standingPatience keeps one busy or paused owner from holding up an answer about all pools.
const standingPatience = 2 * time.Second

// standings are by pool, for the native pools whose owners answer.
func (g gateway) standings(ctx context.Context) map[string]model.PoolStatus {
	ctx, cancel := context.WithTimeout(ctx, standingPatience)
	defer cancel()
	standings := map[string]model.PoolStatus{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, pool := range g.Config.Pools {
		asking.Go(func() {
			if standing, err := query.PoolStatus.Ask(ctx, g.Bus.JetStream().Conn(), pool.Name, struct{}{}, 0); err == nil {
				mu.Lock()
				defer mu.Unlock()
				standings[pool.Name] = standing
			}
		})
	}
	asking.Wait()
	return standings
}

// pools leaves out one that has no cluster.
func (g gateway) pools(ctx context.Context, _ string, request query.PageRequest) (query.Page[query.Pool], error) {
	pools, standings := map[string]query.Pool{}, g.standings(ctx)
	err := g.index.withNodes(ctx, func(x *index) {
		for _, settings := range g.Config.Pools {
			clusters := g.Config.ClustersIn(settings.Name)
			if len(clusters) == 0 {
				continue
			}
			pool := query.Pool{Name: settings.Name, Slurm: settings.Slurm != nil, Reservations: reservations(standings[settings.Name])}
			allocatable, allocated := model.Resources{}, model.Resources{}
			for _, cluster := range clusters {
				for _, n := range x.nodes[cluster] {
					pool.Nodes++
					allocatable.Add(n.Allocatable, 1)
					x.addAllocated(allocated, site{cluster, n.Name})
				}
			}
			if _, limited := allocatable[pods]; !limited {
				delete(allocated, pods)
			}
			pool.Allocatable, pool.Allocated = allocatable.Quantities(), allocated.Quantities()
			pools[pool.Name] = pool
		}
	})
	return query.PageOf(pools, request), err
}

func reservations(standing model.PoolStatus) []query.Reservation {
	views := []query.Reservation{}
	for _, r := range standing.Reservations {
		view := query.Reservation{Gang: r.Gang, Preempting: r.Nominated, Due: orNull(r.Due)}
		for _, nodes := range r.Nodes {
			view.Nodes += len(nodes)
		}
		views = append(views, view)
	}
	return views
}
