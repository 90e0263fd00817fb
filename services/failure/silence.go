package failure

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/runtime/service"
)

// closeAfter is how long a cluster is silent before its nodes are closed, if no clusterTimeout is set.
const closeAfter = 10 * time.Minute

// listenToAll includes clusters that have left the configuration with gangs still on them.
func (j judge) listenToAll(ctx context.Context) error {
	clusters := map[string]config.Cluster{}
	if err := j.Gangs.Follow((*gang.Record).HoldsRoom).Sweep(ctx, func(r *gang.Record) error {
		for _, name := range r.Clusters {
			clusters[name] = config.Cluster{Name: name, Pool: r.Pool}
		}
		return nil
	}); err != nil {
		return err
	}
	for _, cluster := range j.Config.Clusters {
		clusters[cluster.Name] = cluster
	}
	var loops []service.Loop
	for _, cluster := range clusters {
		loops = append(loops, func(ctx context.Context) error { return j.listen(ctx, cluster) })
	}
	j.Keep(ctx, loops...)
	return nil
}

// listen gives a cluster up once it has had neither a binder nor an observer for
// the timeout. It counts looks, not time, and starts again after any break with
// NATS, or an outage or a pause of this process would fail every gang.
func (j judge) listen(ctx context.Context, cluster config.Cluster) error {
	timeout := cmp.Or(j.Config.ClusterTimeout, closeAfter)
	interval := min(timeout/4, 15*time.Second)
	var silent time.Duration
	var connection uint64
	return service.Every(interval, func(ctx context.Context) error {
		heard, err := j.heard(ctx, cluster.Name)
		if err != nil {
			return err
		}
		if reconnects := j.Bus.Reconnects(); heard || reconnects != connection {
			silent, connection = 0, reconnects
			return nil
		}
		silent += interval
		if silent <= timeout {
			return nil
		}
		silent = 0
		return j.giveUp(ctx, cluster)
	})(ctx)
}

func (j judge) heard(ctx context.Context, cluster string) (bool, error) {
	if owned, err := j.Leases.Owned(ctx, service.Observe, cluster); owned || err != nil {
		return owned, err
	}
	return j.Leases.Owned(ctx, service.Bind, cluster)
}

// giveUp closes the nodes before it frees them, so that nothing is placed there.
//
// Silence says nothing of the members: bind and observe may only have been scaled down. So a gang
// that is not stopping is given up only if the operator has set a timeout, or removed the cluster.
func (j judge) giveUp(ctx context.Context, cluster config.Cluster) error {
	chosen := j.Config.ClusterTimeout > 0 || !slices.ContainsFunc(j.Config.Clusters, func(c config.Cluster) bool { return c.Name == cluster.Name })
	j.Log.Error("closing the nodes of a silent cluster", "cluster", cluster.Name, "givingUpMembers", chosen)
	if err := j.nodeStore.CloseNodes(ctx, cluster.Pool, cluster.Name); err != nil {
		return err
	}
	// Applying to every gang also finishes what an interrupted sweep left unannounced.
	onCluster := func(r *gang.Record) bool { return r.WasPlacedOn(cluster.Name) }
	return j.Gangs.Follow(onCluster).Sweep(ctx, func(found *gang.Record) error {
		r, err := j.Gangs.Apply(ctx, found.Ref(), gang.ClusterLost{Attempt: found.Attempt, Cluster: cluster.Name, OnlyIfStopping: !chosen})
		if err != nil {
			return err
		}
		return j.Gangs.TimeStart(ctx, &r) // a gang that is spared goes on, with no owner to sweep it
	})
}
