package advise

import (
	"context"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	// observerWait is how long to wait for a cluster's observe service to appear. It may be restarting, but a client is waiting too.
	observerWait = time.Second
	// localTimeout bounds the reading of all local clusters together.
	localTimeout = 6 * time.Second
)

// addLocalUsage returns the measurements with the usage that the local clusters have sampled until now.
// It also returns the names of the clusters that did not answer.
func (a *advisor) addLocalUsage(ctx context.Context, m advice.Measurements, window time.Duration) (advice.Measurements, []string) {
	ctx, cancel := context.WithTimeout(ctx, localTimeout)
	defer cancel()
	now := time.Now()
	if m.At.IsZero() { // there is nothing from Prometheus
		m.At = now
		m.Window = window
	}
	// Other questions share these lists, so an append must copy them.
	m.Usage = slices.Clip(m.Usage)
	m.Covered = slices.Clip(m.Covered)

	var silentClusters []string
	for _, cluster := range a.Config.Clusters {
		if cluster.Local == nil {
			continue
		}
		usage, err := a.askLocalUsage(ctx, cluster.Name, now.Add(-window))
		if err != nil {
			a.Log.Debug("no usage", "cluster", cluster.Name, "error", err)
			silentClusters = append(silentClusters, cluster.Name)
			continue
		}
		if len(usage) > 0 {
			m.At = now
		}
		firstSample := now
		for _, u := range usage {
			u.Cluster = cluster.Name
			m.Usage = append(m.Usage, u)
			firstSample = earlier(firstSample, u.First)
		}
		// A local cluster samples every member, so a time without samples is covered too: no member ran then.
		m.Covered = append(m.Covered, advice.Span{From: firstSample, To: now})
	}
	return m, silentClusters
}

// askLocalUsage asks the owner of a local cluster for every page of its usage.
func (a *advisor) askLocalUsage(ctx context.Context, cluster string, since time.Time) ([]advice.Usage, error) {
	var usage []advice.Usage
	request := query.UsageRequest{Since: since}
	for {
		page, err := query.ClusterUsage.Ask(ctx, a.Bus.JetStream().Conn(), cluster, request, observerWait)
		if err != nil {
			return nil, err
		}
		usage = append(usage, page.Items...)
		if page.Next == "" {
			return usage, nil
		}
		request.After = page.Next
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
