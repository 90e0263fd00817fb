package observe

import (
	"context"

	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// concurrentAskers is how many askers may be between two pages of an answer, and still each find it cached.
const concurrentAskers = 8

// usagePages returns the handler of [query.ClusterUsage]. Any page needs every member's usage, so the first
// page measures it all, and the later pages use the same reading. A cluster that measures nothing has no items.
func usagePages(c cluster.Cluster) func(context.Context, string, query.UsageRequest) (query.Page[advice.Usage], error) {
	metered, isMetered := c.(cluster.Metered)
	readings := lru.New(concurrentAskers) // by the time that they are since
	return func(ctx context.Context, _ string, request query.UsageRequest) (query.Page[advice.Usage], error) {
		since := request.Since.UTC()
		cached, _ := readings.Get(since)
		usage, _ := cached.(map[string]advice.Usage)
		isFirstPage := request.After == ""
		var err error
		if isMetered && (isFirstPage || usage == nil) {
			usage, err = metered.Usage(ctx, since)
		}
		page := query.PageOf(usage, request.PageRequest)
		if page.Next == "" {
			readings.Remove(since)
		} else {
			readings.Add(since, usage)
		}
		return page, err
	}
}
