package gateway

import (
	"cmp"
	"context"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// queueUsage sums up one queue's live gangs.
type queueUsage struct {
	// queued counts the gangs that hold no room, and running those that do.
	queued  int
	running int
	held    model.Resources
}

// listQueues returns a page of the queues that are in the configuration or have a live gang.
func (g gateway) listQueues(ctx context.Context, queue string, request query.PageRequest) (query.Page[query.Queue], error) {
	var usages map[string]*queueUsage
	var capacity map[string]float64
	err := g.index.withGangsAndNodes(ctx, func(x *index) {
		usages = x.usageByQueue(queue, g.Config.Queues)
		capacity = x.totalAllocatable(g.Config.Clusters)
	})
	if err != nil {
		return query.Page[query.Queue]{}, err
	}
	statuses := g.poolStatuses(ctx)
	settings := g.Config.Placement(config.Pool{}).Queues // a queue's weight and limits are the same in every pool

	queues := map[string]query.Queue{}
	for name, usage := range usages {
		hidePodsUnlessLimited(usage.held, settings[name].Limits)
		queues[name] = query.Queue{
			Name:      name,
			Weight:    cmp.Or(settings[name].Weight, 1),
			Share:     dominantShare(usage.held, capacity),
			Queued:    usage.queued,
			Running:   usage.running,
			Allocated: usage.held.Quantities(),
			Limits:    settings[name].Limits.Quantities(),
			Pools:     sharesInPools(name, g.Config.Pools, statuses),
		}
	}
	return query.PageOf(queues, request), nil
}

// usageByQueue has an entry for each queue that matches askedQueue and is configured or has a live gang.
func (x *index) usageByQueue(askedQueue string, configured []config.Queue) map[string]*queueUsage {
	usages := map[string]*queueUsage{}
	for _, settings := range configured {
		if queueMatches(askedQueue, settings.Name) {
			usages[settings.Name] = &queueUsage{held: model.Resources{}}
		}
	}
	for entry := range x.live {
		if !queueMatches(askedQueue, entry.Queue) {
			continue
		}
		if usages[entry.Queue] == nil {
			usages[entry.Queue] = &queueUsage{held: model.Resources{}}
		}
		usages[entry.Queue].add(entry)
	}
	return usages
}

func (u *queueUsage) add(entry *gangEntry) {
	if !entry.holdsRoom {
		u.queued++
		return
	}
	u.running++
	u.held.Add(entry.held, 1)
}

// totalAllocatable sums each resource over all the clusters' nodes.
func (x *index) totalAllocatable(clusters []config.Cluster) map[string]float64 {
	total := map[string]float64{}
	for _, cluster := range clusters {
		for _, node := range x.nodes[cluster.Name] {
			for resource, amount := range node.Allocatable {
				total[resource] += float64(amount)
			}
		}
	}
	return total
}

// dominantShare is the largest fraction that is held of any one resource. The count of Pods is not considered.
func dominantShare(held model.Resources, capacity map[string]float64) float64 {
	share := 0.0
	for resource, amount := range held {
		if capacity[resource] > 0 && resource != podsResource {
			share = max(share, float64(amount)/capacity[resource])
		}
	}
	return share
}

// sharesInPools lists the queue's share of each pool whose owner reported one, in the order of the configuration.
func sharesInPools(queue string, pools []config.Pool, statuses map[string]model.PoolStatus) []query.Share {
	shares := []query.Share{}
	for _, pool := range pools {
		if share, ok := statuses[pool.Name].Shares[queue]; ok {
			shares = append(shares, query.Share{Pool: pool.Name, Held: share.Held, Fair: share.Fair})
		}
	}
	return shares
}
