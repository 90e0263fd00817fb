package simulated

import (
	"context"
	"strings"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// These are fractions of the bucket's size.
const (
	// Trimming begins when the bucket is fuller than trimAbove, and aims at trimDownTo.
	trimAbove  = 0.7
	trimDownTo = 0.6
	// startBelow is how full the bucket may be for members to start. The rest is kept for stopping them.
	startBelow = 0.85
)

// CleanUp trims the bucket whenever it is too full, until ctx ends. Otherwise attempts are left to expire.
func (c *Cluster) CleanUp(ctx context.Context, _ cluster.Live) error { return c.trimmer.Run(ctx) }

// removeOldAttempts frees about excess bytes. It removes the oldest attempts of gangs that have ended,
// on any of the clusters that share the bucket.
func (c *Cluster) removeOldAttempts(ctx context.Context, _ bus.Usage, excess int64) error {
	// The revision is read first, so that the walk cannot reach an attempt of a gang that is newer than the list of live gangs.
	through, err := c.bucket.Revision(ctx)
	if err != nil {
		return err
	}
	live, err := c.liveGangs(ctx)
	if err != nil {
		return err
	}
	return c.bucket.Walk(ctx, bus.Walk{Filter: ">", Through: through, HeadersOnly: true}, func(entry kv.Entry) error {
		if excess <= 0 {
			return bus.ErrStop
		}
		tokens := strings.SplitN(entry.Key, ".", 3) // "ran", the cluster, and the attempt
		a, isAttempt := cluster.ParseAttempt(tokens[len(tokens)-1])
		if !isAttempt || live[a.Ref] {
			return nil
		}
		excess -= entry.Bytes
		return c.bucket.Remove(ctx, entry)
	})
}
