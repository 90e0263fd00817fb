package place

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/store"
)

const (
	// inFlight is how many records a round reads or writes at once.
	inFlight = 16
	// victimsPerMessage keeps their work under the size of one message.
	victimsPerMessage = 200
)

// round takes in a change, and commits and applies whatever follows from it.
func (o *owner) round(ctx context.Context, change func(context.Context) error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	err := errors.Join(ctx.Err(), change(ctx))
	for err == nil {
		now := time.Now()
		decisions := o.engine.Decide(now)
		if decisions.Empty() {
			break
		}
		plan := o.plan(decisions, now)
		err = o.fence.Commit(ctx, plan)
		if err == nil {
			err = o.apply(ctx, plan) // a refusal frees room, so decide again
		}
		if err == nil {
			err = o.preempt(ctx, decisions.Preemptions)
		}
	}
	if err != nil {
		o.resign(err)
	}
	return err
}

func (o *owner) plan(decisions placement.Decisions, now time.Time) store.Plan {
	plan := store.Plan{Nominations: o.engine.Nominations()}
	for _, p := range decisions.Placed {
		plan.Places = append(plan.Places, gang.Command[gang.Place]{Gang: p.Gang, Input: p.Place})
	}
	for _, s := range decisions.Joined {
		plan.Joiners = append(plan.Joiners, gang.Command[gang.PlaceJoiners]{Gang: s.Gang, Input: s.PlaceJoiners})
	}
	for _, ref := range decisions.Waiting {
		wait, _ := o.engine.Explain(ref.ID, now)
		plan.Waits = append(plan.Waits, gang.Command[gang.Wait]{Gang: ref, Input: wait})
	}
	return plan
}

func (o *owner) preempt(ctx context.Context, preemptions []placement.Nomination) error {
	for _, p := range preemptions {
		for victims := range slices.Chunk(p.Victims, victimsPerMessage) {
			if err := work.Victims.Send(ctx, o.Bus, p.Gang.ID, victims); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *owner) apply(ctx context.Context, plan store.Plan) error {
	var refs []gang.Ref
	inputs := map[gang.Ref]gang.Input{}
	for _, place := range plan.Places {
		refs, inputs[place.Gang] = append(refs, place.Gang), place.Input
	}
	for _, seat := range plan.Joiners {
		refs, inputs[seat.Gang] = append(refs, seat.Gang), seat.Input
	}
	for _, wait := range plan.Waits {
		refs, inputs[wait.Gang] = append(refs, wait.Gang), wait.Input
	}
	return o.refresh(ctx, refs, func(ctx context.Context, ref gang.Ref) (gang.Record, error) {
		return o.Store.Apply(ctx, ref, inputs[ref])
	})
}

// refresh gives the engine each gang's record, as fetch returns it.
func (o *owner) refresh(ctx context.Context, refs []gang.Ref, fetch func(context.Context, gang.Ref) (gang.Record, error)) error {
	records := make([]gang.Record, len(refs))
	var fetches errgroup.Group
	fetches.SetLimit(inFlight)
	for i, ref := range refs {
		fetches.Go(func() (err error) {
			records[i], err = fetch(ctx, ref)
			return err
		})
	}
	if err := fetches.Wait(); err != nil {
		return err
	}
	for i := range records {
		o.take(refs[i].ID, &records[i])
	}
	return nil
}

// take is given the zero record for a gang that is no longer live.
func (o *owner) take(id string, r *gang.Record) {
	o.census.Set(id, r)
	if r.State == "" {
		o.engine.RemoveGang(id)
	} else {
		o.engine.SetGang(r)
	}
}
