package bus

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// clearLeftovers removes, until stop, the messages that a work queue still has although its
// consumer is done with them. NATS leaves those behind when it takes an acknowledgement on a full disk,
// and they would pass for work that waits. It is restarted after that, so each new connection looks.
func (b *Bus) clearLeftovers(ctx context.Context, c Consumer, consumer jetstream.Consumer) (stop func()) {
	stream := b.open[c.Stream]
	if stream == nil || stream.CachedInfo().Config.Retention != jetstream.WorkQueuePolicy {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		sweep := leftoverSweep{connection: b.Reconnects()}
		for tick := time.Tick(time.Second); ; {
			if connection := b.Reconnects(); connection != sweep.connection {
				sweep = leftoverSweep{connection: connection}
			}
			if !sweep.finished {
				_ = b.sweepLeftovers(ctx, c, consumer, &sweep) // the next tick tries again
			}
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
		}
	}()
	return func() { cancel(); <-done }
}

// leftoverSweep is finished once all that had been delivered when it began is acknowledged, and removed.
type leftoverSweep struct {
	connection uint64
	delivered  uint64
	finished   bool
}

func (b *Bus) sweepLeftovers(ctx context.Context, c Consumer, consumer jetstream.Consumer, sweep *leftoverSweep) error {
	info, err := consumer.Info(ctx)
	if err != nil {
		return err
	}
	if sweep.delivered == 0 {
		sweep.delivered = info.Delivered.Stream
	}
	filters := c.Subjects
	if len(filters) == 0 {
		filters = []string{">"}
	}
	for _, filter := range filters {
		if err := b.removeThrough(ctx, c.Stream, filter, min(info.AckFloor.Stream, sweep.delivered)); err != nil {
			return err
		}
	}
	sweep.finished = info.NumAckPending == 0 || info.AckFloor.Stream >= sweep.delivered
	return nil
}

func (b *Bus) removeThrough(ctx context.Context, stream, filter string, last uint64) error {
	for {
		m, found, err := b.Oldest(ctx, stream, filter)
		if err != nil || !found || m.Seq > last {
			return err
		}
		if err := b.open[stream].DeleteMsg(ctx, m.Seq); err != nil {
			return err
		}
	}
}
