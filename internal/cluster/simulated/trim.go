package simulated

import (
	"context"
	"strings"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// startBelow is how full the bucket may be for a start. The rest is kept for stops.
const startBelow = 0.85

// CleanUp makes room in the bucket until ctx ends. While there is enough, attempts just expire.
func (c *Cluster) CleanUp(ctx context.Context, _ cluster.Live) error { return c.trimmer.Keep(ctx) }

// trim removes the oldest attempts of gangs that have ended, on any of the clusters that share the bucket.
func (c *Cluster) trim(ctx context.Context, _ bus.Usage, excess int64) error {
	through, err := c.ran.Revision(ctx)
	if err != nil {
		return err
	}
	live, err := c.liveGangs(ctx)
	if err != nil {
		return err
	}
	return c.ran.Walk(ctx, bus.Walk{Filter: ">", Through: through, HeadersOnly: true}, func(e kv.Entry) error {
		if excess <= 0 {
			return bus.ErrStop
		}
		tokens := strings.SplitN(e.Key, ".", 3) // "ran", the cluster, and the attempt
		a, isAttempt := cluster.ParseAttempt(tokens[len(tokens)-1])
		if !isAttempt || live[a.Ref] {
			return nil
		}
		excess -= e.Bytes
		return c.ran.Remove(ctx, e)
	})
}
