package bus

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// removeLeftovers deletes the messages that a work queue still has although its consumer has acknowledged them.
// It runs until ctx ends.
//
// NATS leaves such messages behind when it takes an acknowledgement on a full disk, and they would be mistaken for
// unhandled work. NATS must be restarted after a full disk, so one sweep for each new connection is enough.
func (b *Bus) removeLeftovers(ctx context.Context, c Consumer, consumer jetstream.Consumer) {
	stream := b.streams[c.Stream]
	if stream == nil || stream.CachedInfo().Config.Retention != jetstream.WorkQueuePolicy {
		return
	}
	sweep := leftoverSweep{connection: b.Reconnects()}
	for {
		if connection := b.Reconnects(); connection != sweep.connection {
			sweep = leftoverSweep{connection: connection}
		}
		if !sweep.finished {
			_ = b.sweepLeftovers(ctx, c, consumer, &sweep) // After an error, the sweep stays unfinished and is tried again.
		}
		if err := Sleep(ctx, time.Second); err != nil {
			return
		}
	}
}

// leftoverSweep is the progress of the sweep for one connection.
type leftoverSweep struct {
	connection uint64
	// delivered is the highest stream sequence that had been delivered when the sweep began.
	delivered uint64
	// finished is true once every message up to that sequence is acknowledged and deleted.
	finished bool
}

func (b *Bus) sweepLeftovers(ctx context.Context, c Consumer, consumer jetstream.Consumer, sweep *leftoverSweep) error {
	info, err := consumer.Info(ctx)
	if err != nil {
		return err
	}
	if sweep.delivered == 0 {
		sweep.delivered = info.Delivered.Stream
	}
	acknowledged := min(info.AckFloor.Stream, sweep.delivered)
	for _, filter := range c.filters() {
		if err := b.deleteThrough(ctx, c.Stream, filter, acknowledged); err != nil {
			return err
		}
	}
	sweep.finished = info.NumAckPending == 0 || info.AckFloor.Stream >= sweep.delivered
	return nil
}

// deleteThrough deletes the messages that match the filter, up to and including a sequence.
func (b *Bus) deleteThrough(ctx context.Context, stream, filter string, last uint64) error {
	for {
		m, found, err := b.Oldest(ctx, stream, filter)
		if err != nil {
			return err
		}
		if !found || m.Seq > last {
			return nil
		}
		if err := b.streams[stream].DeleteMsg(ctx, m.Seq); err != nil {
			return err
		}
	}
}
