package faults

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/testenv"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

// maxOverlap is the most faults that are in place at once.
const maxOverlap = 3

// Injector carries out a plan.
type Injector struct {
	Env   *testenv.Env
	Nodes []history.Node
	// APIServer and Slurmctld are needed only by the faults that kill them.
	APIServer, Slurmctld Daemon
	// Log gets a line when each fault begins.
	Log io.Writer

	// Faults and NodeLosses record what was injected. Read them only after Run has returned.
	Faults     []history.Fault
	NodeLosses []history.NodeLoss

	// mu guards Log, Faults and NodeLosses.
	mu sync.Mutex
	// Two overlapping faults of one of these kinds would undo each other, so each kind has a lock.
	fillStoreMu, loseNodesMu, rollingRestartMu sync.Mutex
}

// Run begins each step once awaitDue has returned for the step's index, and returns when all faults are undone.
// It returns an error if the installation does not recover far enough for a fault to be injected or undone.
func (i *Injector) Run(ctx context.Context, plan []Step, awaitDue func(ctx context.Context, index int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxOverlap)
	for index, step := range plan {
		if err := context.Cause(ctx); err != nil {
			return cmp.Or(group.Wait(), err)
		}
		if !step.WithPrevious {
			if err := awaitDue(ctx, index); err != nil {
				return cmp.Or(group.Wait(), err)
			}
		}
		fault := &injection{
			Injector: i,
			step:     step,
			title:    fmt.Sprintf("fault %d of %d", index+1, len(plan)),
			random:   rand.New(rand.NewPCG(step.targetSeed, 0)),
		}
		group.Go(func() error { return fault.run(ctx) })
	}
	return group.Wait()
}

// injection is one step that is being carried out. Each kind of fault is a method, which picks
// a target, calls begin, applies the fault, calls hold, and undoes the fault.
type injection struct {
	*Injector
	step   Step
	title  string
	random *rand.Rand
	// target and began are set by begin.
	target string
	began  time.Time
}

func (in *injection) run(ctx context.Context) error {
	kind := in.step.Kind
	err := kind.inject(in, ctx)
	if !in.began.IsZero() {
		in.recordFault(history.Fault{Kind: kind.Name, Target: in.target, Began: in.began, Ended: time.Now()})
	}
	if err != nil {
		return fmt.Errorf("%s, %s: %w", in.title, kind.Name, err)
	}
	return nil
}

// begin records and logs the start of the fault. Call it just before the fault is applied.
func (in *injection) begin(target string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.target = target
	in.began = time.Now()
	_, _ = fmt.Fprintf(in.Log, "%s %s: %s %s, for %.1fs\n",
		in.began.Format("15:04:05.000"), in.title, in.step.Kind.Name, target, in.step.Duration.Seconds())
}

// hold leaves the fault in place for the step's duration.
func (in *injection) hold(ctx context.Context) { wait.Sleep(ctx, in.step.Duration) }

func (i *Injector) recordFault(fault history.Fault) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.Faults = append(i.Faults, fault)
}

func (i *Injector) recordNodeLosses(losses []history.NodeLoss) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.NodeLosses = append(i.NodeLosses, losses...)
}
