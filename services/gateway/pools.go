package gateway

import (
	"context"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// poolStatusTimeout keeps one busy or paused owner from holding up an answer about all pools.
const poolStatusTimeout = 2 * time.Second

// listPools returns a page of the pools that have a cluster.
func (g gateway) listPools(ctx context.Context, _ string, request query.PageRequest) (query.Page[query.Pool], error) {
	statuses := g.poolStatuses(ctx)
	pools := map[string]query.Pool{}
	err := g.index.withGangsAndNodes(ctx, func(x *index) {
		for _, settings := range g.Config.Pools {
			if clusters := g.Config.ClustersIn(settings.Name); len(clusters) > 0 {
				pools[settings.Name] = x.describePool(settings, clusters, statuses[settings.Name])
			}
		}
	})
	return query.PageOf(pools, request), err
}

// poolStatuses asks all pools' owners at once, and returns their answers by pool.
// Slurm pools, and pools whose owners do not answer in time, are left out.
func (g gateway) poolStatuses(ctx context.Context) map[string]model.PoolStatus {
	ctx, cancel := context.WithTimeout(ctx, poolStatusTimeout)
	defer cancel()
	statuses := map[string]model.PoolStatus{}
	var mu sync.Mutex
	var questions sync.WaitGroup
	for _, pool := range g.Config.Pools {
		questions.Go(func() {
			status, err := query.PoolStatus.Ask(ctx, g.conn(), pool.Name, struct{}{}, 0)
			if err != nil {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			statuses[pool.Name] = status
		})
	}
	questions.Wait()
	return statuses
}

func (x *index) describePool(settings config.Pool, clusters []string, status model.PoolStatus) query.Pool {
	nodeCount := 0
	allocatable := model.Resources{}
	allocated := model.Resources{}
	for _, cluster := range clusters {
		for _, node := range x.nodes[cluster] {
			nodeCount++
			allocatable.Add(node.Allocatable, 1)
			allocated.Add(x.allocatedOn(cluster, &node.Node), 1)
		}
	}
	hidePodsUnlessLimited(allocated, allocatable)
	return query.Pool{
		Name:         settings.Name,
		Slurm:        settings.Slurm != nil,
		Nodes:        nodeCount,
		Allocatable:  allocatable.Quantities(),
		Allocated:    allocated.Quantities(),
		Reservations: describeReservations(status.Reservations),
	}
}

func describeReservations(reservations []model.Reservation) []query.Reservation {
	views := []query.Reservation{}
	for _, reservation := range reservations {
		view := query.Reservation{Gang: reservation.Gang, Preempting: reservation.Nominated, Due: nilIfZero(reservation.Due)}
		for _, names := range reservation.Nodes {
			view.Nodes += len(names)
		}
		views = append(views, view)
	}
	return views
}
