package observe

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// The bounds of the pause between two searches for strays.
const (
	minStrayPause = time.Second / 4
	maxStrayPause = time.Minute
)

type straysByAttempt map[cluster.Attempt][]cluster.Handle

// findStrays lists the cluster's strays, whose room no record books. If one attempt cannot be checked, its
// members count as strays that are left running. So their room stays taken, and the other nodes stay current.
func findStrays(ctx context.Context, c observedCluster) (straysByAttempt, error) {
	alive, err := c.cluster.Alive(ctx)
	if err != nil {
		return nil, err
	}
	found := straysByAttempt{}
	for attempt, members := range alive {
		r, err := c.Gangs.Find(ctx, attempt.Ref)
		if errors.Is(err, kv.ErrUnreadable) {
			found[attempt] = members
			continue
		}
		if err != nil {
			return nil, err
		}
		strays, err := cluster.Strays(ctx, c.cluster, &r, attempt, members)
		if err != nil {
			c.Log.Warn("counting members as strays until they can be observed", "attempt", attempt, "error", err)
		}
		if len(strays) > 0 {
			found[attempt] = strays
		}
	}
	return found, nil
}

func (s straysByAttempt) all() []cluster.Handle {
	return slices.Concat(slices.Collect(maps.Values(s))...)
}

// pauseAfter is the pause before the next search, given the last pause. It is short while any stray is about to
// be stopped. It grows while the only strays are left running: most are soon recovered, but some stay for weeks.
func (s straysByAttempt) pauseAfter(last time.Duration) time.Duration {
	switch {
	case len(s) == 0:
		return maxStrayPause
	case slices.ContainsFunc(s.all(), func(stray cluster.Handle) bool { return stray.Stopping }):
		return minStrayPause
	default:
		return min(max(last+last/2, minStrayPause), maxStrayPause)
	}
}
