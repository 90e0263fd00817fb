package advise

import (
	"context"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	// An observer may be restarting, but the asker is waiting.
	observerPatience = time.Second
	localTimeout     = 6 * time.Second
)

// withLocal adds what the local clusters have sampled until now, and names those that did not answer.
func (a *advisor) withLocal(ctx context.Context, r advice.Reading, window time.Duration) (_ advice.Reading, silent []string) {
	ctx, cancel := context.WithTimeout(ctx, localTimeout)
	defer cancel()
	now := time.Now()
	if r.At.IsZero() {
		r.At, r.Window = now, window
	}
	r.Usage, r.Covered = slices.Clip(r.Usage), slices.Clip(r.Covered) // other questions share them
	for _, cluster := range a.Config.Clusters {
		if cluster.Local == nil {
			continue
		}
		usage, err := a.localUsage(ctx, cluster.Name, now.Add(-window))
		if err != nil {
			a.Log.Debug("no usage", "cluster", cluster.Name, "error", err)
			silent = append(silent, cluster.Name)
			continue
		}
		first := now
		for _, u := range usage {
			u.Cluster = cluster.Name
			if u.First.Before(first) {
				first = u.First
			}
			r.At, r.Usage = now, append(r.Usage, u)
		}
		// Every member is sampled, so time without samples is time in which none ran.
		r.Covered = append(r.Covered, advice.Span{From: first, To: now})
	}
	return r, silent
}

func (a *advisor) localUsage(ctx context.Context, cluster string, since time.Time) (usage []advice.Usage, _ error) {
	for request := (query.UsageRequest{Since: since}); ; {
		page, err := query.ClusterUsage.Ask(ctx, a.Bus.JetStream().Conn(), cluster, request, observerPatience)
		usage = append(usage, page.Items...)
		if err != nil || page.Next == "" {
			return usage, err
		}
		request.After = page.Next
	}
}
