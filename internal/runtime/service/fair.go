package service

import (
	"context"

	"github.com/muster-scheduler/muster/internal/state/bus"
)

// ConsumeFairly is [Env.Consume] for a work queue in which no message may be blocked by others: neither by
// a flood on another subject, nor by any number of busy messages. While the consumer has a
// backlog, one replica holds a lease under the consumer's name and runs [bus.Bus.Overtake].
func (e *Env) ConsumeFairly(c bus.Consumer) Loop {
	behind := make(chan struct{}, 1)
	c.Behind = behind
	overtake := func(ctx context.Context) error { return e.Bus.Overtake(ctx, c) }
	overtakeEachBacklog := func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-behind:
			}
			if err := e.Leases.Own(ctx, c.Name, "backlog", e.Holder, overtake); err != nil {
				return err
			}
		}
	}
	return func(ctx context.Context) error {
		e.Keep(ctx, e.Consume(c), overtakeEachBacklog)
		return nil
	}
}
