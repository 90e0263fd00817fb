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
	"github.com/muster-scheduler/muster/loadtest/rig"
)

// atOnce bounds the faults that overlap.
const atOnce = 3

// Injector carries out a plan.
type Injector struct {
	Rig   *rig.Rig
	Nodes []history.Node
	// Log gets a line as each fault begins.
	Log io.Writer

	// Faults and Losses are what was done. Read them once Run has returned.
	Faults []history.Fault
	Losses []history.Loss

	mu                          sync.Mutex // guards those, and Log
	filling, losing, restarting sync.Mutex // two of one such kind would undo each other
}

// blow is a step under way.
type blow struct {
	Step
	random *rand.Rand
	// strike is called just before the harm is done, once the target is known.
	strike func(target string)
}

// wait leaves the harm in place.
func (b *blow) wait(ctx context.Context) { rig.Sleep(ctx, b.Lasts) }

// Run begins each step once due has returned for its index, and returns when all are undone.
// It is an error if the installation does not recover far enough for that.
func (in *Injector) Run(ctx context.Context, plan []Step, due func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, step := range plan {
		err := context.Cause(ctx)
		if err == nil && !step.Joins {
			err = due(ctx, i)
		}
		if err != nil {
			return cmp.Or(group.Wait(), err)
		}
		group.Go(func() error { return in.inject(ctx, step, fmt.Sprintf("fault %d of %d", i+1, len(plan))) })
	}
	return group.Wait()
}

func (in *Injector) inject(ctx context.Context, step Step, title string) error {
	fault := history.Fault{Kind: step.Kind.Name}
	err := step.Kind.inject(in, ctx, &blow{Step: step, random: rand.New(rand.NewPCG(step.seed, 0)), strike: func(target string) {
		in.mu.Lock()
		defer in.mu.Unlock()
		fault.Target, fault.Began = target, time.Now()
		_, _ = fmt.Fprintf(in.Log, "%s %s: %s %s, for %.1fs\n", fault.Began.Format("15:04:05.000"), title, fault.Kind, target, step.Lasts.Seconds())
	}})
	fault.Ended = time.Now()
	if !fault.Began.IsZero() {
		in.mu.Lock()
		in.Faults = append(in.Faults, fault)
		in.mu.Unlock()
	}
	if err != nil {
		return fmt.Errorf("%s, %s: %w", title, fault.Kind, err)
	}
	return nil
}
