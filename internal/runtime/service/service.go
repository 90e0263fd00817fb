// Package service is what every service is given, and the few kinds of loop that services are made of:
// consuming a stream, owning a pool or cluster, following gangs, answering questions, and periodic work.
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

// The services that own clusters. A cluster that has no owner of either is silent.
const (
	Bind    = "bind"
	Observe = "observe"
)

// Env is what every service is given.
type Env struct {
	// Name is the service's name.
	Name      string
	Bus       *bus.Bus
	Gangs     *gangs.Store
	Leases    *lease.Store
	Config    *config.Config
	Log       *slog.Logger
	Telemetry *telemetry.Telemetry
	// Holder names this process in leases.
	Holder string
	// Clusters are by name. They are open only in a process that runs bind or observe.
	Clusters map[string]cluster.Cluster
}

// Loop runs until ctx ends or it meets an error.
type Loop func(ctx context.Context) error

const restartPause = 250 * time.Millisecond

// Keep runs the loops until ctx ends, and starts each again whenever it returns. NATS may
// be away for any length of time, so no error is final.
func (e *Env) Keep(ctx context.Context, loops ...Loop) {
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { e.keepOne(ctx, loop) })
	}
	running.Wait()
}

func (e *Env) keepOne(ctx context.Context, loop Loop) {
	lastLogged := ""
	for {
		err := loop(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != lastLogged {
			lastLogged = err.Error()
			e.Log.Warn("starting again after an error", "error", err)
		}
		sleep(ctx, restartPause)
		if ctx.Err() != nil {
			return
		}
	}
}

// Consume is the loop of a consumer.
func (e *Env) Consume(c bus.Consumer) Loop {
	return func(ctx context.Context) error { return e.Bus.Consume(ctx, c) }
}

// Own is the loop that runs own while this process has the service's lease on
// a pool or cluster, and stands by while another process has it.
func (e *Env) Own(subject string, own Loop) Loop {
	held := e.Telemetry.LeaseGauge(e.Name, subject)
	return func(ctx context.Context) error {
		return e.Leases.Own(ctx, e.Name, subject, e.Holder, func(ctx context.Context) error {
			e.Log.Info("took the lease", "on", subject)
			held.Set(1)
			defer held.Set(0)
			return own(ctx)
		})
	}
}

// Every is the loop that runs do at once, and again after each interval.
func Every(interval time.Duration, do Loop) Loop {
	return func(ctx context.Context) error {
		for ctx.Err() == nil {
			if err := do(ctx); err != nil {
				return err
			}
			sleep(ctx, interval)
		}
		return nil
	}
}

// Answer is the loop that answers a question about one queue, pool or cluster, or about
// any of them if about is "*". The handler is told which one the question was about.
func Answer[Request, Reply any](
	e *Env, q query.Question[Request, Reply], about string, handle func(ctx context.Context, about string, r Request) (Reply, error),
) Loop {
	return func(ctx context.Context) error {
		return e.Bus.Answer(ctx, q.Subject(about), func(ctx context.Context, m bus.Message) []byte {
			return q.Answer(m.Body, func(r Request) (Reply, error) { return handle(ctx, m.Token(-2), r) })
		})
	}
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
