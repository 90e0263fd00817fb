// Package app wires services, clusters and, if wanted, a NATS server into one process.
package app

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/runtime/telemetry"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/services/advise"
	"github.com/muster-scheduler/muster/services/assemble"
	"github.com/muster-scheduler/muster/services/bind"
	"github.com/muster-scheduler/muster/services/failure"
	"github.com/muster-scheduler/muster/services/gateway"
	"github.com/muster-scheduler/muster/services/observe"
	"github.com/muster-scheduler/muster/services/place"
	"github.com/muster-scheduler/muster/services/preempt"
	"github.com/muster-scheduler/muster/services/slurm"
	"github.com/muster-scheduler/muster/services/validate"
)

// services says which stores each service is given, besides those of gangs and leases, which all have.
var services = []struct {
	name string
	run  func(context.Context, *service.Env, *State)
}{
	{"validate", func(ctx context.Context, env *service.Env, s *State) { validate.Run(ctx, env, s.Intake) }},
	{"assemble", func(ctx context.Context, env *service.Env, s *State) { assemble.Run(ctx, env, s.Intake) }},
	{"place", func(ctx context.Context, env *service.Env, s *State) { place.Run(ctx, env, s.Nodes, s.Buckets.Control) }},
	{"slurm", func(ctx context.Context, env *service.Env, s *State) { slurm.Run(ctx, env, s.Nodes, s.Buckets.Control) }},
	{service.Bind, func(ctx context.Context, env *service.Env, s *State) { bind.Run(ctx, env, s.Intake) }},
	{service.Observe, func(ctx context.Context, env *service.Env, s *State) { observe.Run(ctx, env, s.Intake, s.Nodes) }},
	{"preempt", func(ctx context.Context, env *service.Env, _ *State) { preempt.Run(ctx, env) }},
	{"failure", func(ctx context.Context, env *service.Env, s *State) { failure.Run(ctx, env, s.Nodes) }},
	{"advise", func(ctx context.Context, env *service.Env, s *State) { advise.Run(ctx, env, s.Buckets.Control) }},
	{"gateway", func(ctx context.Context, env *service.Env, s *State) {
		gateway.Run(ctx, env, s.Intake, s.Nodes, s.Buckets.Intake)
	}},
}

// Services names them all, in the order of the pipeline.
func Services() (names []string) {
	for _, s := range services {
		names = append(names, s.name)
	}
	return names
}

// Options say how a process runs its services.
type Options struct {
	Config *config.Config
	// Data is the folder under which local clusters live.
	Data string
	// Sync has an embedded NATS server sync each write before it acknowledges it.
	Sync bool
	// InMemory has an embedded NATS server keep the store in memory instead, where a full disk cannot touch it.
	InMemory bool
	// Holder names the process in leases. No two live processes may share one.
	Holder string
	Log    *slog.Logger
}

// App is one process's services.
type App struct {
	env      service.Env
	state    *State
	data     string
	registry *prometheus.Registry

	stop    context.CancelFunc
	start   func(func(context.Context))
	running sync.WaitGroup
}

// Open creates whichever streams and buckets are missing, and has the others follow the configuration. It starts no service.
func Open(ctx context.Context, nc *nats.Conn, o Options) (*App, error) {
	o.InMemory = false // a server that is not embedded outlasts this process, and so must its store
	return open(ctx, nc, o)
}

func open(ctx context.Context, nc *nats.Conn, o Options) (*App, error) {
	a := &App{env: service.Env{Config: o.Config, Log: o.Log, Holder: o.Holder}, data: o.Data, registry: prometheus.NewRegistry()}
	a.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	sizing := bus.Sizing{Bytes: o.Config.Storage.Value(), ByDefault: !o.Config.StorageIsSet, InMemory: o.InMemory}
	if o.Config.Replicas != nil {
		sizing.Replicas = *o.Config.Replicas
	}
	var err error
	a.env.Bus, err = bus.Open(ctx, nc, sizing, o.Log, a.registry)
	if err != nil {
		return nil, err
	}
	a.state, err = OpenState(ctx, a.env.Bus)
	if err != nil {
		return nil, err
	}
	a.env.Telemetry, err = telemetry.New(ctx, a.registry)
	if err != nil {
		return nil, err
	}
	a.env.Gangs, a.env.Leases = a.state.Gangs, a.state.Leases
	a.state.Gangs.OnChange = a.env.Telemetry.RecordTransition
	a.state.Intake.OnDecision = a.env.Telemetry.RecordVerdict
	ctx, a.stop = context.WithCancel(context.WithoutCancel(ctx))
	a.start = func(run func(context.Context)) { a.running.Go(func() { run(ctx) }) }
	a.start(a.env.Bus.RetryResizes)
	return a, nil
}

// Start runs the named services until Close.
func (a *App) Start(ctx context.Context, names ...string) error {
	needsClusters := slices.Contains(names, service.Bind) || slices.Contains(names, service.Observe)
	if needsClusters && a.env.Clusters == nil {
		if err := a.openClusters(ctx); err != nil {
			return err
		}
	}
	if slices.Contains(names, "gateway") { // every process would report the same of the streams, so only this service does
		if err := a.registry.Register(a.env.Bus.Collector()); err != nil {
			return err
		}
	}
	for _, s := range services {
		if slices.Contains(names, s.name) {
			env := a.env
			env.Name, env.Log = s.name, env.Log.With("service", s.name)
			a.start(func(ctx context.Context) { s.run(ctx, &env, a.state) })
		}
	}
	return nil
}

// State has the services' stores.
func (a *App) State() *State { return a.state }

// Close stops the services and gives up their leases. Members go on running.
func (a *App) Close() {
	a.stop()
	a.running.Wait()
	a.env.Telemetry.Close()
}
