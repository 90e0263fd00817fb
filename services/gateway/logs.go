package gateway

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func (g gateway) logs(ctx context.Context, queue string, request query.LogsRequest) (query.LogPage, error) {
	r, err := g.find(ctx, queue, query.GangRequest{ID: request.ID})
	if err != nil {
		return query.LogPage{}, err
	}
	if request.Attempt < 1 || request.Attempt > r.Attempt {
		return query.LogPage{}, query.Errorf(query.ErrInvalid, "the gang has no attempt %d; its attempts are 1 to %d", request.Attempt, r.Attempt)
	}
	if rank := request.Rank; rank != nil && (*rank < 0 || *rank >= r.Size) {
		return query.LogPage{}, query.Errorf(query.ErrInvalid, "the gang has no rank %d; its ranks are 0 to %d", *rank, r.Size-1)
	}

	request.ID = r.ID
	page, clusters := query.LogPage{Ended: true}, r.PastClusters
	if request.Attempt == r.Attempt {
		page, clusters = query.LogPage{Ended: r.State.Final(), Last: r.State.Final()}, r.Clusters
	}
	for _, cluster := range slices.Sorted(slices.Values(clusters)) {
		chunks, err := query.ClusterLogs.Ask(ctx, g.Bus.JetStream().Conn(), cluster,
			query.ClusterLogsRequest{LogsRequest: request, Queue: r.Queue, Limit: query.PageBytes / len(clusters)}, 10*ownerPatience)
		if err != nil {
			return page, fmt.Errorf("the logs come from the observe service of cluster %s: %w", cluster, err)
		}
		page.Chunks = append(page.Chunks, chunks...)
	}
	return page, nil
}
