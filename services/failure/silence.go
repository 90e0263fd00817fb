package failure

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// defaultSilenceTimeout is how long a cluster is silent before its nodes are closed, if no clusterTimeout is set.
const defaultSilenceTimeout = 10 * time.Minute

// silenceMonitor acts on clusters that are silent: that have an owner in neither bind nor observe.
type silenceMonitor struct {
	*service.Env
	nodes *nodes.Store
}

// run monitors each configured cluster, and each that has left the configuration with gangs still on it.
func (s silenceMonitor) run(ctx context.Context) error {
	poolOf := map[string]string{} // by cluster
	err := s.sweep(ctx, (*gang.Record).HoldsRoom, func(r *gang.Record) error {
		for _, cluster := range r.Clusters {
			poolOf[cluster] = r.Pool
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, cluster := range s.Config.Clusters {
		poolOf[cluster.Name] = cluster.Pool
	}
	var loops []service.Loop
	for cluster, pool := range poolOf {
		loops = append(loops, func(ctx context.Context) error { return s.monitor(ctx, cluster, pool) })
	}
	s.Keep(ctx, loops...)
	return nil
}

// sweep visits the live gangs that match. It leaves a record that this replica cannot read to another replica.
func (s silenceMonitor) sweep(ctx context.Context, matches func(*gang.Record) bool, visit func(*gang.Record) error) error {
	follower := s.Gangs.Follow(matches)
	follower.Unreadable = func(ref gang.Ref) { s.Log.Warn("passing over a gang whose record cannot be read", "gang", ref.ID) }
	return follower.Sweep(ctx, visit)
}

// monitor gives a cluster up once it has been silent for the timeout. It adds up its own checks, and does
// not read the clock, and it starts again after any break with NATS. Otherwise an outage of NATS,
// or a pause of this process, would pass for silence and fail every gang.
func (s silenceMonitor) monitor(ctx context.Context, cluster, pool string) error {
	timeout := cmp.Or(s.Config.ClusterTimeout, defaultSilenceTimeout)
	interval := min(timeout/4, 15*time.Second)
	var silentFor time.Duration
	var lastReconnects uint64
	check := func(ctx context.Context) error {
		owned, err := s.hasOwner(ctx, cluster)
		if err != nil {
			return err
		}
		reconnects := s.Bus.Reconnects()
		if owned || reconnects != lastReconnects {
			silentFor = 0
			lastReconnects = reconnects
			return nil
		}
		silentFor += interval
		if silentFor <= timeout {
			return nil
		}
		silentFor = 0
		return s.giveUp(ctx, cluster, pool)
	}
	return service.Every(interval, check)(ctx)
}

func (s silenceMonitor) hasOwner(ctx context.Context, cluster string) (bool, error) {
	observed, err := s.Leases.Owned(ctx, service.Observe, cluster)
	if err != nil {
		return false, err
	}
	if observed {
		return true, nil
	}
	return s.Leases.Owned(ctx, service.Bind, cluster)
}

// giveUp closes the cluster's nodes before it frees their room, so that nothing is placed there.
//
// Silence says nothing of the members: bind and observe may only have been scaled down. So a gang
// that is not stopping is given up only if the operator has set a timeout, or has removed the cluster.
func (s silenceMonitor) giveUp(ctx context.Context, cluster, pool string) error {
	configured := slices.ContainsFunc(s.Config.Clusters, func(c config.Cluster) bool { return c.Name == cluster })
	giveUpRunning := s.Config.ClusterTimeout > 0 || !configured
	s.Log.Error("closing the nodes of a silent cluster", "cluster", cluster, "givingUpMembers", giveUpRunning)
	if err := s.nodes.CloseNodes(ctx, pool, cluster); err != nil {
		return err
	}
	// Gangs that have left the cluster are given the input too. That publishes any events that an interrupted sweep did not.
	onCluster := func(r *gang.Record) bool { return r.WasPlacedOn(cluster) }
	return s.sweep(ctx, onCluster, func(r *gang.Record) error {
		lost := gang.ClusterLost{Attempt: r.Attempt, Cluster: cluster, OnlyIfStopping: !giveUpRunning}
		after, err := s.Gangs.Apply(ctx, r.Ref(), lost)
		if err != nil {
			return err
		}
		return s.Gangs.SetStartTimer(ctx, &after) // a gang that is spared goes on, with no owner to set its timer
	})
}
