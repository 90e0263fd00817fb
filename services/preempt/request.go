package preempt

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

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
	r, err := h.Gangs.Settle(ctx, ref)
	if err != nil {
		return err
	}
	if request.Attempt == 0 {
		// A redelivery must not stop the attempt that followed the first delivery.
		if !r.HoldsRoom() || r.PlacedAt.After(m.Stored) {
			return nil
		}
		request.Attempt = r.Attempt
	}
	input := gang.Preempt{Attempt: request.Attempt, Ranks: request.Ranks, Message: withNote("preempted on request", request.Message)}
	// The companions go first, since a redelivery does nothing once the named gang is stopping.
	if input.StopsGang(&r) {
		if err := h.preemptCompanions(ctx, &r, request.Message); err != nil {
			return err
		}
	}
	_, err = h.Gangs.Apply(ctx, ref, input)
	return err
}

func withNote(message, note string) string {
	if note == "" {
		return message
	}
	return message + ": " + note
}

// preemptCompanions stops the other gangs of a composite that may be disrupted only as a whole.
func (h handler) preemptCompanions(ctx context.Context, named *gang.Record, note string) error {
	if len(named.PreemptedWith()) == 0 {
		return nil
	}
	siblings, err := h.siblingsOf(ctx, named)
	if err != nil {
		return err
	}
	message := withNote(fmt.Sprintf("preempted on request, with %s of the same composite", named.Name), note)
	var victims []gang.Victim
	for _, r := range model.Companions(named, siblings, (*gang.Record).PreemptedWith) {
		victims = append(victims, gang.Victim{Gang: r.Ref(), Input: gang.Preempt{Attempt: r.Attempt, Message: message}})
	}
	return h.preemptAll(ctx, victims)
}

// siblingsOf lists the composite's other gangs that hold room. It reads every live record.
func (h handler) siblingsOf(ctx context.Context, named *gang.Record) ([]*gang.Record, error) {
	follower := h.Gangs.Follow(func(r *gang.Record) bool {
		return r.ID != named.ID && r.HoldsRoom() && r.Roles[0].Composite == named.Roles[0].Composite
	})
	follower.Unreadable = func(ref gang.Ref) { h.Log.Warn("passing over a gang whose record cannot be read", "gang", ref.ID) }
	siblings := map[string]*gang.Record{}
	err := follower.Sweep(ctx, func(r *gang.Record) error {
		siblings[r.ID] = r
		return nil
	})
	return slices.Collect(maps.Values(siblings)), err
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
