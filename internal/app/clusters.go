package app

import (
	"context"
	"fmt"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube"
	"github.com/muster-scheduler/muster/internal/cluster/local"
	"github.com/muster-scheduler/muster/internal/cluster/simulated"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/state/installation"
)

func (a *App) openClusters(ctx context.Context) error {
	clusters := map[string]cluster.Cluster{}
	for _, settings := range a.env.Config.Clusters {
		opened, err := a.openCluster(ctx, settings)
		if err != nil {
			return fmt.Errorf("cluster %s: %w", settings.Name, err)
		}
		clusters[settings.Name] = opened
	}
	a.env.Clusters = clusters
	return nil
}

func (a *App) openCluster(ctx context.Context, settings config.Cluster) (cluster.Cluster, error) {
	if settings.Simulated != nil {
		return simulated.Open(ctx, a.env.Bus, settings.Name, settings.Simulated, a.env.Gangs.LiveGangs)
	}
	installationID, err := installation.ID(ctx, a.state.Buckets.Control)
	if err != nil {
		return nil, err
	}
	if settings.Kubernetes == nil {
		return a.openLocalCluster(ctx, settings, installationID)
	}
	c, err := kube.Open(a.env.Config, settings, installationID, a.env.Log.With("cluster", settings.Name))
	if err != nil {
		return nil, err
	}
	a.start(c.Run)
	return c, nil
}

// openLocalCluster refuses any folder but the one that the cluster has always had. From another, every running member would look lost.
func (a *App) openLocalCluster(ctx context.Context, settings config.Cluster, installationID string) (cluster.Cluster, error) {
	c, err := local.Open(local.Dir(a.data, installationID, settings.Name), settings.Local)
	if err != nil {
		return nil, err
	}
	home, err := installation.ClusterHome(ctx, a.state.Buckets.Control, settings.Name, c.ID())
	if err != nil {
		return nil, err
	}
	if home != c.ID() {
		return nil, fmt.Errorf("a local cluster lives in one folder on one host, and this one's is not under %s; "+
			"give bind and observe the same --data, or rename the cluster if its folder is gone", a.data)
	}
	return c, nil
}
