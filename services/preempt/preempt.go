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
	h := handler{env}
	byGang := bus.KeyToken(-1)
	consumeVictims := env.Consume(bus.Consumer{
		Name:     env.Name,
		Stream:   bus.Work,
		Subjects: []string{work.Victims.Subject("*")},
		Key:      byGang,
		Handle:   h.handleVictims,
	})
	consumeRequests := env.Consume(bus.Consumer{
		Name:     env.Name,
		Stream:   bus.Requests,
		Subjects: []string{events.PreemptSubject("*", "*")},
		Key:      byGang,
		Handle:   h.handleRequest,
	})
	env.Keep(ctx, consumeVictims, consumeRequests)
}

type handler struct{ *service.Env }

// handleVictims tells all the victims at once, so that their grace periods run together.
func (h handler) handleVictims(ctx context.Context, m bus.Message) error {
	victims, err := work.Victims.Decode(m)
	if err != nil {
		return err
	}
	var writes errgroup.Group
	writes.SetLimit(inFlight)
	for _, victim := range victims {
		writes.Go(func() error {
			_, err := h.Gangs.Apply(ctx, victim.Gang, victim.Input)
			return err
		})
	}
	return writes.Wait()
}

// handleRequest preempts a gang that a client names.
func (h handler) handleRequest(ctx context.Context, m bus.Message) error {
	ref, err := service.RequestedGang(m)
	if err != nil {
		return err
	}
	request, err := decodeRequest(m.Body)
	if err != nil {
		return err
	}
	if request.Attempt == 0 {
		r, err := h.Gangs.Settle(ctx, ref)
		if err != nil {
			return err
		}
		// A redelivery must not stop the attempt that followed the first delivery.
		if !r.HoldsRoom() || r.PlacedAt.After(m.Stored) {
			return nil
		}
		request.Attempt = r.Attempt
	}
	message := "preempted on request"
	if request.Message != "" {
		message += ": " + request.Message
	}
	_, err = h.Gangs.Apply(ctx, ref, gang.Preempt{Attempt: request.Attempt, Ranks: request.Ranks, Message: message})
	return err
}

// decodeRequest takes an empty body for a request with no options.
func decodeRequest(body []byte) (events.Preemption, error) {
	var request events.Preemption
	if len(bytes.TrimSpace(body)) == 0 {
		return request, nil
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return request, bus.Permanent(fmt.Errorf("the body is not a preemption in JSON: %w", err))
	}
	return request, nil
}
