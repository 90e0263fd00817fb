package gateway

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// observeStartWait is how long a question for logs is repeated while a cluster's owner does not listen.
const observeStartWait = 10 * ownerStartWait

// readLogs gathers the next output of one attempt from the owners of the clusters that it may have run on.
func (g gateway) readLogs(ctx context.Context, queue string, request query.LogsRequest) (query.LogPage, error) {
	record, err := g.findGang(ctx, queue, query.GangRequest{ID: request.ID})
	if err != nil {
		return query.LogPage{}, err
	}
	if err := checkLogsRequest(request, &record); err != nil {
		return query.LogPage{}, err
	}
	request.ID = record.ID // the client may have given a member's job id

	page := query.LogPage{Ended: true}
	clusters := record.PastClusters
	if request.Attempt == record.Attempt {
		page = query.LogPage{Ended: record.State.Final(), Last: record.State.Final()}
		clusters = record.Clusters
	}
	for _, cluster := range slices.Sorted(slices.Values(clusters)) {
		forwarded := query.ClusterLogsRequest{LogsRequest: request, Queue: record.Queue, Limit: query.PageBytes / len(clusters)}
		chunks, err := query.ClusterLogs.Ask(ctx, g.conn(), cluster, forwarded, observeStartWait)
		if err != nil {
			return query.LogPage{}, fmt.Errorf("the logs come from the observe service of cluster %s: %w", cluster, err)
		}
		page.Chunks = append(page.Chunks, chunks...)
	}
	return page, nil
}

func checkLogsRequest(request query.LogsRequest, record *gang.Record) error {
	if request.Attempt < 1 || request.Attempt > record.Attempt {
		return query.Errorf(query.ErrInvalid, "the gang has no attempt %d; its attempts are 1 to %d", request.Attempt, record.Attempt)
	}
	if request.Rank == nil {
		return nil
	}
	if rank := *request.Rank; rank < 0 || rank >= record.Size {
		return query.Errorf(query.ErrInvalid, "the gang has no rank %d; its ranks are 0 to %d", rank, record.Size-1)
	}
	return nil
}
