package service

import (
	"context"

	"github.com/muster-scheduler/muster/internal/state/bus"
)

// ConsumeFairly is the loop of a consumer whose subjects are queues, none of which
// may hold up another. While there is a backlog, one replica lets the others' messages
// overtake it.
func (e *Env) ConsumeFairly(c bus.Consumer) Loop {
	behind := make(chan struct{}, 1)
	c.Behind = behind
	overtake := func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-behind:
			}
			if err := e.Leases.Own(ctx, e.Name, "backlog", e.Holder, func(ctx context.Context) error { return e.Bus.Overtake(ctx, c) }); err != nil {
				return err
			}
		}
	}
	return func(ctx context.Context) error {
		e.Keep(ctx, e.Consume(c), overtake)
		return nil
	}
}
