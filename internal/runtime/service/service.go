// Package service is what every service is given, and the few ways in which it
// keeps its loops running.
package service

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/runtime/telemetry"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/lease"
)

// The services that own clusters. A cluster with neither is silent.
const (
	Bind    = "bind"
	Observe = "observe"
)

// Env is a service's surroundings.
type Env struct {
	// Name is the service's.
	Name      string
	Bus       *bus.Bus
	Gangs     *gangs.Store
	Leases    *lease.Store
	Config    *config.Config
	Log       *slog.Logger
	Telemetry *telemetry.Telemetry
	// Holder names this process in leases.
	Holder string
	// Clusters are open only in a process that runs bind or observe.
	Clusters map[string]cluster.Cluster
}

// Loop runs until ctx ends or it meets an error.
type Loop func(ctx context.Context) error

const restartPause = 250 * time.Millisecond

// Keep runs loops until ctx ends, starting each again when it fails. NATS may
// be away for any length of time, so no error is final.
func (e *Env) Keep(ctx context.Context, loops ...Loop) {
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() {
			for last := ""; ; {
				err := loop(ctx)
				if err != nil && ctx.Err() == nil && err.Error() != last {
					last = err.Error()
					e.Log.Warn("starting again after an error", "error", err)
				}
				if !pause(ctx, restartPause) {
					return
				}
			}
		})
	}
	running.Wait()
}

// Consume is the loop of a durable consumer.
func (e *Env) Consume(c bus.Consumer) Loop {
	return func(ctx context.Context) error { return e.Bus.Consume(ctx, c) }
}

// Own is the loop that runs own while this process has the service's lease on
// a pool or cluster, and stands by while another does.
func (e *Env) Own(subject string, own Loop) Loop {
	held := e.Telemetry.Lease(e.Name, subject)
	return func(ctx context.Context) error {
		return e.Leases.Own(ctx, e.Name, subject, e.Holder, func(ctx context.Context) error {
			e.Log.Info("took the lease", "on", subject)
			held.Set(1)
			defer held.Set(0)
			return own(ctx)
		})
	}
}

// Every is the loop that runs do at once, and then after each interval.
func Every(interval time.Duration, do Loop) Loop {
	return func(ctx context.Context) error {
		for {
			if err := do(ctx); err != nil || !pause(ctx, interval) {
				return err
			}
		}
	}
}

// Answer is the loop that answers a question about a queue, pool or cluster, or
// about any if about is "*". The handler is told which.
func Answer[Request, Reply any](
	e *Env, q query.Question[Request, Reply], about string, handle func(ctx context.Context, about string, r Request) (Reply, error),
) Loop {
	return func(ctx context.Context) error {
		return e.Bus.Answer(ctx, q.Subject(about), func(ctx context.Context, m bus.Message) []byte {
			return q.Answer(m.Body, func(r Request) (Reply, error) { return handle(ctx, m.Token(-2), r) })
		})
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
