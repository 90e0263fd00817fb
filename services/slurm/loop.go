package slurm

import (
	"context"
	"time"
)

// finalPassTimeout bounds the work that follows the end of a term.
const finalPassTimeout = 2 * time.Second

// run makes a pass after each poll and each change. It returns on any error but Slurm's, and the next term begins afresh.
func (o *owner) run(ctx context.Context) error {
	ticker := time.NewTicker(o.settings.PollInterval)
	defer ticker.Stop()
	next := o.poll
	for {
		if err := next(ctx); err != nil {
			return err
		}
		if o.planner.WantsPass() {
			o.inbox.Wake()
		}
		select {
		case <-ticker.C: // a poll goes before a backlog
			next = o.poll
			continue
		default:
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			next = o.poll
		case <-o.inbox.Ready():
			next = o.pass
		}
	}
}

// poll puts a pass between the reads that a start may wait for, and the rest.
func (o *owner) poll(ctx context.Context) error {
	if err := o.carryOut(ctx, o.planner.Poll(time.Now())); err != nil {
		return err
	}
	if err := o.pass(ctx); err != nil {
		return err
	}
	return o.carryOut(ctx, o.planner.Refresh(time.Now()))
}

// pass reads the gangs and nodes that have changed, and carries out what the planner then decides.
func (o *owner) pass(ctx context.Context) error {
	if err := o.Read(ctx, o.inbox.Take()); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return o.carryOut(ctx, o.planner.Decide(time.Now()))
}

// finalPass releases the jobs that no gang needs as a term ends, since there may be no next owner. If there is
// a next owner already, the fence keeps this pass from changing anything. After an error, the rest is left undone.
func (o *owner) finalPass(ctx context.Context) {
	if !o.planner.KnowsAllJobs() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalPassTimeout)
	defer cancel()
	if err := o.Settle(ctx, o.planner.GangsWithJobs()); err != nil {
		return
	}
	if err := o.carryOut(ctx, o.planner.FinalPass(time.Now())); err != nil {
		return
	}
	_ = o.carryOut(ctx, o.planner.LogLeftovers(time.Now())) // logging cannot fail
}
