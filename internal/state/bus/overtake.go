package bus

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// overtakeEvery is how often a backlog is searched for subjects that it holds up.
const overtakeEvery = 200 * time.Millisecond

// Overtake handles, beside the consumer, the messages of every subject that has
// none in any replica's hands. It returns once the consumer has no backlog. The
// consumer must be the only one of a work queue.
//
// A consumer delivers in stream order, so one queue's flood would hold up all that
// came after it. A consumer for each queue would need their names beforehand, and a
// stream allows only so many. So this reads such messages straight from the stream
// and deletes them when done. If one is delivered meanwhile, it is only handled twice.
func (b *Bus) Overtake(ctx context.Context, c Consumer) error {
	stream, err := b.js.Stream(ctx, c.Stream)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var delivered atomic.Uint64
	var busy sync.Map
	var workers errgroup.Group
	workers.SetLimit(parallelism)
	defer func() { stop(); _ = workers.Wait() }()
	for tick := time.Tick(overtakeEvery); ; {
		consumer, err := stream.Consumer(ctx, c.Name)
		if err != nil || consumer.CachedInfo().NumPending == 0 {
			return err
		}
		delivered.Store(consumer.CachedInfo().Delivered.Stream)
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(">"))
		if err != nil {
			return err
		}
		for subject := range info.State.Subjects { // a map's order gives each its turn
			if _, taken := busy.LoadOrStore(subject, true); !taken && !workers.TryGo(func() error {
				defer busy.Delete(subject)
				for range parallelism { // and then it is another's
					if !b.overtakeOne(ctx, c, subject, delivered.Load()) {
						break
					}
				}
				return nil
			}) {
				busy.Delete(subject)
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		}
	}
}

// overtakeOne reports whether it settled a message. One that it could not is still the consumer's.
func (b *Bus) overtakeOne(ctx context.Context, c Consumer, subject string, delivered uint64) bool {
	m, found, err := b.Oldest(ctx, c.Stream, subject)
	if err != nil || !found || m.Seq <= delivered || !b.settled(ctx, c, []Message{m})[0] {
		return false
	}
	err = b.open[c.Stream].DeleteMsg(ctx, m.Seq)
	if err != nil && ctx.Err() == nil {
		b.log.Debug("a message that overtook a backlog may be handled again", "consumer", c.Name, "subject", subject, "error", err)
	}
	return err == nil
}
