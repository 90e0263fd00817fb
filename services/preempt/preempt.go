package preempt

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// inFlight is how many records one message writes at once.
const inFlight = 16

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env) {
	env.Keep(ctx,
		env.Consume(bus.Consumer{
			Name: env.Name, Stream: bus.Work, Subjects: []string{work.Victims.Subject("*")}, Key: bus.KeyToken(-1),
			Handle: func(ctx context.Context, m bus.Message) error { return victims(ctx, env, m) },
		}),
		env.Consume(bus.Consumer{
			Name: env.Name, Stream: bus.Requests, Subjects: []string{events.PreemptSubject("*", "*")}, Key: bus.KeyToken(-1),
			Handle: func(ctx context.Context, m bus.Message) error { return request(ctx, env, m) },
		}),
	)
}

// victims tells them all at once, so that their grace periods run together.
func victims(ctx context.Context, env *service.Env, m bus.Message) error {
	victims, err := work.Victims.Decode(m)
	if err != nil {
		return err
	}
	var writes errgroup.Group
	writes.SetLimit(inFlight)
	for _, victim := range victims {
		writes.Go(func() error {
			_, err := env.Gangs.Apply(ctx, victim.Gang, victim.Input)
			return err
		})
	}
	return writes.Wait()
}

func request(ctx context.Context, env *service.Env, m bus.Message) error {
	ref, err := service.Requested(m)
	if err != nil {
		return err
	}
	var request events.Preemption
	if len(bytes.TrimSpace(m.Body)) > 0 {
		if err := json.Unmarshal(m.Body, &request); err != nil {
			return bus.Permanent(fmt.Errorf("the body is not a preemption in JSON: %w", err))
		}
	}
	if request.Attempt == 0 {
		// A redelivery must not stop the attempt that followed the first delivery.
		r, err := env.Gangs.Settle(ctx, ref)
		if err != nil || !r.HoldsRoom() || r.PlacedAt.After(m.Stored) {
			return err
		}
		request.Attempt = r.Attempt
	}
	message := "preempted on request"
	if request.Message != "" {
		message += ": " + request.Message
	}
	_, err = env.Gangs.Apply(ctx, ref, gang.Preempt{Attempt: request.Attempt, Ranks: request.Ranks, Message: message})
	return err
}
