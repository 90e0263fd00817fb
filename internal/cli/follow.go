package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/cli/render"
)

// awaitGangs prints the events of gangs until all have ended. It fails if
// a gang's final event is not of one of the wanted kinds.
func (c *cli) awaitGangs(ctx context.Context, idsByQueue map[string][]string, wanted ...events.Kind) error {
	var outcome error
	handle := func(e events.Event) error {
		if e.Kind.Final() && !slices.Contains(wanted, e.Kind) {
			outcome = errFailedSilently
		}
		if c.wantsJSON() {
			// Standard output is reserved for the command's own result.
			c.stderr.Line("%s", render.EventLine(e))
			return nil
		}
		return c.printEvent(e)
	}
	for queue, ids := range idsByQueue {
		if err := c.followGangs(ctx, client.Filter{Queue: queue, Gangs: ids}, handle); err != nil {
			return err
		}
	}
	return outcome
}

// followGangs is [client.Client.Watch], except that it gives up once NATS has been unreachable for --timeout.
func (c *cli) followGangs(ctx context.Context, filter client.Filter, handle func(events.Event) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go c.cancelWhenUnreachable(ctx, cancel)
	if err := c.client.Watch(ctx, filter, handle); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (c *cli) cancelWhenUnreachable(ctx context.Context, cancel context.CancelCauseFunc) {
	lastConnected := time.Now()
	for ctx.Err() == nil {
		if c.nc.IsConnected() {
			lastConnected = time.Now()
		} else if time.Since(lastConnected) > c.timeout {
			cancel(exitError{exitUnreachable, fmt.Errorf("NATS has been unreachable for %s; the gangs may still be running", c.timeout)})
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (c *cli) printEvent(e events.Event) error {
	if c.wantsJSON() {
		return c.stdout.JSON(e)
	}
	c.stdout.Line("%s", render.EventLine(e))
	return c.stdout.Err()
}
