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

// retryPause is the longest wait after a refresh that failed.
const retryPause = time.Minute

// advisor is one term of owning the service.
type advisor struct {
	*service.Env
	// control is the bucket that has the open advice.
	control *kv.Bucket
	// readings is nil if there is no Prometheus.
	readings *readings
	// paging holds the reports whose later pages may yet be asked for.
	paging *lru.Cache
}

// Run advises until ctx ends.
func Run(ctx context.Context, env *service.Env, control *kv.Bucket) {
	env.Keep(ctx, env.Own("advice", func(ctx context.Context) error {
		a := &advisor{Env: env, control: control, paging: lru.New(16)}
		if settings := env.Config.Advise; settings.Prometheus.URL != "" {
			p, err := newPrometheus(settings.Prometheus)
			if err != nil {
				return err
			}
			a.readings = newReadings(ctx, settings, func(ctx context.Context, window time.Duration) (measured, error) {
				owners, err := loadOwners(ctx, env)
				if err != nil {
					return measured{}, err
				}
				return survey{p, owners, time.Now(), window, time.Duration(settings.IdleAfter)}.read(ctx)
			})
			defer a.readings.wait()
		}
		env.Keep(ctx, service.Answer(env, query.Advisor, "*", a.answer), a.refreshing)
		return nil
	}))
}

func (a *advisor) refreshing(ctx context.Context) error {
	interval := time.Duration(a.Config.Advise.Interval)
	pause := interval
	if a.readings != nil { // local clusters are read afresh for each question, so only events wait
		pause = 0
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		pause = interval
		if err := a.refresh(ctx); err != nil && ctx.Err() == nil {
			a.Log.Warn("could not refresh the advice", "error", err)
			pause = min(interval, retryPause)
		}
	}
}

// refresh publishes what it can, even if a source fails.
func (a *advisor) refresh(ctx context.Context) (unread error) {
	window := time.Duration(a.Config.Advise.Window)
	var m measured
	if a.readings != nil {
		m, unread = a.readings.refresh(ctx)
	}
	r, silent := a.withLocal(ctx, m.Reading, window)
	err := a.publish(ctx, r, func(t advice.Topic) bool {
		switch {
		case t.Cluster != "":
			return !slices.Contains(silent, t.Cluster)
		case a.readings == nil: // it has left the configuration
			return true
		}
		return unread == nil && m.knows(t)
	})
	if err != nil {
		return fmt.Errorf("publish: %w", err)
	}
	return unread
}
