package place

import (
	"context"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/placement"
	"github.com/muster-scheduler/muster/internal/protocol/work"
)

// victimsPerMessage keeps a list of victims under the size of one message.
const victimsPerMessage = 200

// round gives the engine a change, and then commits and applies whatever follows from it.
func (o *owner) round(ctx context.Context, change func(context.Context) error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	err := change(ctx)
	if err == nil {
		err = o.decideUntilDone(ctx)
	}
	if err != nil {
		o.End(err) // before the lock is free, so that no round works on a half-changed engine
	}
	return err
}

// decideUntilDone decides again after each plan, since a record that refuses its placement frees that room.
func (o *owner) decideUntilDone(ctx context.Context) error {
	for {
		now := time.Now()
		decisions := o.engine.Decide(now)
		if decisions.Empty() {
			o.wakeAt(decisions.WakeAt)
			return nil
		}
		plan := newPlan(o.engine, decisions, now)
		if err := o.Fence.Commit(ctx, plan); err != nil {
			return err
		}
		if err := o.Apply(ctx, plan.commands()...); err != nil {
			return err
		}
		if err := o.sendVictims(ctx, decisions.Preemptions); err != nil {
			return err
		}
	}
}

// sendVictims hands the nominations' victims to the preempt service.
func (o *owner) sendVictims(ctx context.Context, nominations []placement.Nomination) error {
	for _, nomination := range nominations {
		for victims := range slices.Chunk(nomination.Victims, victimsPerMessage) {
			if err := work.Victims.Send(ctx, o.Bus, nomination.Gang.ID, victims); err != nil {
				return err
			}
		}
	}
	return nil
}
