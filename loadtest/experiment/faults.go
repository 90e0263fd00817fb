package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/faults"
	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/load"
	"github.com/muster-scheduler/muster/loadtest/testenv"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

const (
	// longGangTime is the least time for which a long gang runs. It spans any fault and the takeover that follows.
	longGangTime = 20 * time.Second
	// longestPodTime is [load.Options.Longest] for Pods, most of which then run for a second.
	longestPodTime = 15 * time.Second
)

// Faults spreads faults over a load, lets the load drain, and audits it.
type Faults struct {
	Seed uint64
	// Platform is what the gangs run on. A run on [history.Simulated] has a local cluster too.
	Platform history.Platform
	// Gangs is a minimum, since the load goes on until the last fault is undone.
	Gangs    int
	Faults   int
	Kinds    []string
	Replicas int
	// Outstanding and Rate are those of [load.Options].
	Outstanding int
	Rate        float64
}

// Run implements [Experiment].
func (f Faults) Run(ctx context.Context, options testenv.Options, progress io.Writer) (result Result, err error) {
	clusters, err := startClusters(ctx, f.Platform, options.Dir)
	defer func() { err = errors.Join(err, clusters.close()) }()
	if err != nil {
		return nil, err
	}
	loadOptions := f.loadOptions(clusters, progress)
	setup, err := load.ReadSetup(loadOptions)
	if err != nil {
		return nil, err
	}
	options.Config = clusters.config
	options.Replicas = f.Replicas
	options.Gangs = max(f.Gangs, 200*f.Faults)
	options.Slurm = f.Platform == history.Slurm

	err = testenv.Run(ctx, options, func(ctx context.Context, env *testenv.Env) error {
		injector := &faults.Injector{Env: env, Nodes: setup.Nodes, APIServer: clusters.kubernetes, Slurmctld: clusters.slurm, Log: progress}
		recorded, runErr := f.loadWithFaults(ctx, injector, loadOptions)
		if recorded == nil {
			return runErr
		}
		if err := clusters.addTo(ctx, recorded); err != nil {
			recorded.Incomplete = err.Error()
			return errors.Join(runErr, err, recorded.Save(historyDir(options.Dir)))
		}
		audit, err := saveAndAudit(ctx, env, options.Dir, recorded)
		if err != nil {
			return cmp.Or(runErr, err)
		}
		result = f.newResult(recorded.Faults, audit)
		return runErr
	})
	return result, err
}

func (f Faults) loadOptions(clusters *clusters, progress io.Writer) load.Options {
	options := load.Options{
		Config:      []byte(clusters.config),
		Seed:        f.Seed,
		Rate:        f.Rate,
		Outstanding: f.Outstanding,
		LongGangs:   longGangTime,
		Progress:    progress,
	}
	if clusters.kubernetes != nil {
		options.Kubernetes = clusters.kubernetes.Core
		options.Longest = longestPodTime
	}
	return options
}

// loadWithFaults keeps the load going until the faults are over. Unless the load could not begin,
// it returns a history even beside an error.
func (f Faults) loadWithFaults(ctx context.Context, injector *faults.Injector, options load.Options) (*history.History, error) {
	ended, err := countEndedGangs(injector.Env.JS.Conn())
	if err != nil {
		return nil, err
	}
	injectCtx, stopInjecting := context.WithCancelCause(ctx)
	faultsOver := make(chan struct{})
	var injecting errgroup.Group
	injecting.Go(func() error {
		defer close(faultsOver)
		return f.inject(injectCtx, injector, ended)
	})

	options.Stop = faultsOver
	options.Ledger = injector.Env.LedgerPath()
	recorded, loadErr := runLoad(ctx, injector.Env, options)
	stopInjecting(errors.New("the load stopped before the faults were over"))
	injectErr := injecting.Wait()
	if recorded == nil {
		return nil, loadErr
	}
	recorded.Faults = injector.Faults
	recorded.NodeLosses = injector.NodeLosses
	return recorded, cmp.Or(loadErr, injectErr)
}

// inject paces the faults by the number of gangs that have ended, and not by the clock, so that each fault meets
// a working installation on any machine. It returns once every process is ready again and enough gangs have ended.
func (f Faults) inject(ctx context.Context, injector *faults.Injector, ended *endedGangs) error {
	awaitDue := func(ctx context.Context, index int) error {
		return ended.await(ctx, (index+1)*f.Gangs/(f.Faults+1))
	}
	if err := injector.Run(ctx, faults.Plan(f.Seed, f.Faults, f.Kinds), awaitDue); err != nil {
		return err
	}
	if err := testenv.AwaitReady(ctx, injector.Env.Processes()...); err != nil {
		return err
	}
	return ended.await(ctx, f.Gangs)
}

// requiredCases names the cases that a run of this size is sure to produce. The run fails unless the checker saw each of them.
func (f Faults) requiredCases() []string {
	if f.Platform.HasPods() {
		return f.requiredPodCases()
	}
	if f.Gangs < 500 {
		return nil
	}
	cases := []string{
		"placements across clusters", "members that were real processes", "bookings that filled a node",
		"invalid files", "duplicates", "split gangs", "members that were stopped", "restarts", "failures that must stop a gang",
	}
	// A lighter load may never run out of room.
	if f.Rate == 0 && f.Outstanding >= 100 {
		cases = append(cases, "preemptions", "preemptions whose classes were compared", "claims")
	}
	if allKinds := faults.Kinds(f.Platform); f.Faults >= len(allKinds) && slices.Equal(f.Kinds, allKinds) {
		cases = append(cases, "node losses", "simulated members that spanned a whole fault", "real processes that spanned a whole fault")
	}
	return cases
}

func (f Faults) requiredPodCases() []string {
	if f.Gangs < 100 {
		return nil
	}
	cases := []string{"members that were Pods", "bookings that filled a node", "Jobs", "Pods removed", "Services removed", "members that were stopped"}
	if f.Platform == history.Slurm {
		cases = append(cases, "Pods in Slurm jobs")
	}
	hasEveryKind := f.Faults >= len(f.Kinds)
	if hasEveryKind && slices.Contains(f.Kinds, history.KillAPIServer) {
		cases = append(cases, "Pods that spanned a restart of kube-apiserver")
	}
	if hasEveryKind && slices.Contains(f.Kinds, history.KillSlurmctld) {
		cases = append(cases, "Pods that spanned a restart of slurmctld")
	}
	return cases
}

// endedGangs counts the gangs whose final events have arrived. It misses some while NATS is down.
type endedGangs struct {
	mu       sync.Mutex
	subjects map[string]bool
}

func countEndedGangs(conn *nats.Conn) (*endedGangs, error) {
	ended := &endedGangs{subjects: map[string]bool{}}
	for _, kind := range []events.Kind{events.Succeeded, events.Failed, events.Cancelled} {
		if _, err := conn.Subscribe(events.Subject("", "", kind), ended.add); err != nil {
			return nil, err
		}
	}
	return ended, nil
}

func (e *endedGangs) add(finalEvent *nats.Msg) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.subjects[finalEvent.Subject] = true
}

func (e *endedGangs) count() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.subjects)
}

// await returns once want gangs have ended. It fails if no gang ends for [wait.Limit].
func (e *endedGangs) await(ctx context.Context, want int) error {
	count := e.count()
	lastProgress := time.Now()
	for count < want {
		wait.Sleep(ctx, 50*time.Millisecond)
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if latest := e.count(); latest > count {
			count = latest
			lastProgress = time.Now()
		}
		if time.Since(lastProgress) > wait.Limit {
			return fmt.Errorf("no gang has ended for %s, after %d did", wait.Limit, count)
		}
	}
	return nil
}

type faultsResult struct {
	Seed   uint64         `json:"seed"`
	Faults int            `json:"faults"`
	ByKind map[string]int `json:"faultsByKind"`
	Audit
	requiredCases []string
}

func (f Faults) newResult(injected []history.Fault, audit Audit) faultsResult {
	byKind := map[string]int{}
	for _, fault := range injected {
		byKind[fault.Kind]++
	}
	return faultsResult{Seed: f.Seed, Faults: len(injected), ByKind: byKind, Audit: audit, requiredCases: f.requiredCases()}
}

func (r faultsResult) Err() error {
	return errors.Join(r.Audit.Err(), r.Check.Require(r.requiredCases...))
}

func (r faultsResult) Print(w io.Writer) {
	printLine(w, "Seed %d: %d gangs through %d faults\n", r.Seed, r.Load.Gangs, r.Faults)
	printTable(w, func(table io.Writer) {
		for _, kind := range slices.Sorted(maps.Keys(r.ByKind)) {
			printLine(table, "%s\t%d", kind, r.ByKind[kind])
		}
	})
	r.Audit.Print(w)
}
