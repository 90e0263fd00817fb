package advise

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

const (
	// retryPause is the longest wait after a refresh that failed.
	retryPause = time.Minute
	// maxPagedReports is the number of reports that are kept for their later pages.
	maxPagedReports = 16
)

// advisor is the state of the service for as long as this replica holds its lease.
type advisor struct {
	*service.Env
	// control is the bucket that has the open advice.
	control *kv.Bucket
	// cache has the recent results from Prometheus. It is nil if no Prometheus is configured.
	cache *resultCache
	// pagedReports maps a reportKey to a report whose later pages may still be asked for.
	pagedReports *lru.Cache
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env *service.Env, control *kv.Bucket) {
	env.Keep(ctx, env.Own("advice", func(ctx context.Context) error { return runAsOwner(ctx, env, control) }))
}

// runAsOwner answers questions and publishes advice until ctx ends, which it does when the lease is lost.
func runAsOwner(ctx context.Context, env *service.Env, control *kv.Bucket) error {
	a := &advisor{Env: env, control: control, pagedReports: lru.New(maxPagedReports)}
	if settings := env.Config.Advise; settings.Prometheus.URL != "" {
		client, err := newPrometheusClient(settings.Prometheus)
		if err != nil {
			return err
		}
		a.cache = newResultCache(ctx, settings, func(ctx context.Context, window time.Duration) (prometheusResult, error) {
			return a.readPrometheus(ctx, client, window)
		})
		defer a.cache.wait()
	}
	env.Keep(ctx, service.Answer(env, query.Advisor, "*", a.answer), a.refreshPeriodically)
	return nil
}

// readPrometheus collects the usage in the window that ends now.
func (a *advisor) readPrometheus(ctx context.Context, client prometheusClient, window time.Duration) (prometheusResult, error) {
	owners, err := loadOwners(ctx, a.Env)
	if err != nil {
		return prometheusResult{}, err
	}
	c := collector{
		client:    client,
		owners:    owners,
		end:       time.Now().Truncate(time.Second),
		window:    window,
		idleAfter: time.Duration(a.Config.Advise.IdleAfter),
	}
	return c.collect(ctx)
}

func (a *advisor) refreshPeriodically(ctx context.Context) error {
	interval := time.Duration(a.Config.Advise.Interval)
	// With Prometheus, the first refresh is immediate, because it fills the cache for questions.
	// Without it, only events depend on a refresh: local clusters are read for each question.
	pause := interval
	if a.cache != nil {
		pause = 0
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		pause = interval
		err := a.refresh(ctx)
		if err != nil && ctx.Err() == nil {
			a.Log.Warn("could not refresh the advice", "error", err)
			pause = min(interval, retryPause)
		}
	}
}

// refresh reads every source and publishes what has changed. If a source fails, it still publishes the advice from the others.
func (a *advisor) refresh(ctx context.Context) error {
	var result prometheusResult
	var prometheusErr error
	if a.cache != nil {
		result, prometheusErr = a.cache.refresh(ctx)
	}
	measurements, silentClusters := a.addLocalUsage(ctx, result.Measurements, time.Duration(a.Config.Advise.Window))
	wasObservable := func(topic advice.Topic) bool {
		switch {
		case topic.Cluster != "": // the advice is on a local cluster
			return !slices.Contains(silentClusters, topic.Cluster)
		case a.cache == nil: // Prometheus has been removed from the configuration, so its advice is resolved
			return true
		default:
			return prometheusErr == nil && result.couldShow(topic)
		}
	}
	if err := a.publish(ctx, measurements, wasObservable); err != nil {
		return fmt.Errorf("publish: %w", err)
	}
	return prometheusErr
}
