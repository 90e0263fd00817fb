package preempt

import (
	"context"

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

func (h handler) handleVictims(ctx context.Context, m bus.Message) error {
	victims, err := work.Victims.Decode(m)
	if err != nil {
		return err
	}
	return h.preemptAll(ctx, victims)
}

// preemptAll tells all the victims at once, so that their grace periods run together.
func (h handler) preemptAll(ctx context.Context, victims []gang.Victim) error {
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
