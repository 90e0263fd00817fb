package observe

import (
	"context"
	"sync"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/reconcile"
	"github.com/muster-scheduler/muster/internal/runtime/service"
)

// claimReporter tells each queued, submitted gang what its volume claims and resource claims ask of a node.
type claimReporter struct {
	observedCluster
	reader cluster.ClaimReader
	queue  reconcile.Queue[gang.Ref]
	// queued is the set of the gangs, by gang.Ref, whose claims are to be read again when any claim changes.
	queued sync.Map
}

func (c *claimReporter) loops() []service.Loop {
	watch := func(ctx context.Context) error { return c.reader.WatchClaims(ctx, c.enqueueAll) }
	return []service.Loop{watch, c.queue.Workers(c.Log, 1, c.reconcile)}
}

func (c *claimReporter) enqueueAll() {
	for ref := range c.queued.Range {
		c.queue.AddAfter(ref.(gang.Ref), batchDelay)
	}
}

func (c *claimReporter) reconcile(ctx context.Context, ref gang.Ref) error {
	r, err := c.Gangs.Live(ctx, ref)
	if err != nil {
		return err
	}
	if r.State != events.StateQueued || !r.HasClaims() {
		c.queued.Delete(ref)
		return nil
	}
	c.queued.Store(ref, nil) // before the claims are read, so that no change falls between the two
	roles, err := c.reader.ReadClaims(&r)
	if err != nil {
		return err
	}
	_, err = c.Gangs.Apply(ctx, ref, gang.ClaimsRead{Attempt: r.Attempt, Cluster: c.name, Roles: roles})
	return err
}
