package observe

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

type countingCluster struct {
	cluster.Cluster
	readings int
}

func (c *countingCluster) Usage(context.Context, time.Time) (map[string]advice.Usage, error) {
	c.readings++
	return map[string]advice.Usage{"a": {Container: "a"}, "b": {Container: "b"}, "c": {Container: "c"}}, nil
}

func TestAllPagesOfUsageCostOneReading(t *testing.T) {
	c := new(countingCluster)
	answer := usagePages(c)
	request := query.UsageRequest{PageRequest: query.PageRequest{Limit: 1}, Since: time.Now()}
	for _, want := range []string{"a", "b", "c", "a"} {
		page, err := answer(t.Context(), "", request)
		require.NoError(t, err)
		assert.Equal(t, []advice.Usage{{Container: want}}, page.Items)
		request.After = page.Next
	}
	assert.Equal(t, 2, c.readings)
}
