package observe

import (
	"context"

	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// pagers is how many askers may be between pages at once, and still not cost a reading for each.
const pagers = 8

// usagePages answers a first page afresh, and the rest from the same reading, since
// any page needs every member's summary. A cluster that measures nothing has no items.
func usagePages(c cluster.Cluster) func(context.Context, string, query.UsageRequest) (query.Page[advice.Usage], error) {
	readings := lru.New(pagers)
	return func(ctx context.Context, _ string, r query.UsageRequest) (page query.Page[advice.Usage], err error) {
		since := r.Since.UTC()
		kept, _ := readings.Get(since)
		usage, _ := kept.(map[string]advice.Usage)
		if metered, ok := c.(cluster.Metered); ok && (usage == nil || r.After == "") {
			usage, err = metered.Usage(ctx, since)
		}
		page = query.PageOf(usage, r.PageRequest)
		if page.Next == "" {
			readings.Remove(since)
		} else {
			readings.Add(since, usage)
		}
		return page, err
	}
}
