package bus

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

const (
	// overtakeInterval is how often a backlog is searched for messages that may overtake it.
	overtakeInterval = 200 * time.Millisecond
	// messagesPerTurn is how many messages of one subject a worker handles before it is free for another subject.
	messagesPerTurn = 16
)

// Overtake handles messages that the consumer has not delivered yet and that should not have to wait for it.
// It returns once the consumer has no backlog. The consumer's stream must be a work queue.
//
// A consumer delivers in stream order, and stops when MaxAckPending messages are unacknowledged. A message
// that waits for a retry still counts as one of those. So two things can keep a message from being delivered:
//
//   - A flood on another subject is ahead of it. A consumer for each subject would avoid that, but it needs the
//     subjects' names beforehand, and a stream allows only so many consumers. So Overtake handles the
//     messages of every subject of which the consumer holds none.
//   - Every message that the consumer holds is being retried, perhaps because it waits for this very message.
//     Then Overtake handles the undelivered messages of every subject.
//
// In both cases a message that must be retried gives up its turn: the subject's later messages are
// handled first, and then it is tried again. So no number of busy messages can block another message.
//
// Overtake reads messages straight from the stream, and deletes each only after it has been handled. It never
// moves or copies a message, so a crash loses nothing. A message that is delivered meanwhile is just handled twice.
func (b *Bus) Overtake(ctx context.Context, c Consumer) error {
	stream, err := b.js.Stream(ctx, c.Stream)
	if err != nil {
		return err
	}
	o := &overtaker{bus: b, consumer: c, stream: stream, cursors: map[string]*subjectCursor{}}
	o.workers.SetLimit(parallelism)
	ctx, stopWorkers := context.WithCancel(ctx)
	defer func() {
		stopWorkers()
		_ = o.workers.Wait()
	}()

	ticker := time.NewTicker(overtakeInterval)
	defer ticker.Stop()
	for {
		hasBacklog, err := o.readConsumerState(ctx)
		if err != nil || !hasBacklog {
			return err
		}
		if err := o.startTurns(ctx); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
	}
}

// overtaker is the state of one call of [Bus.Overtake].
type overtaker struct {
	bus      *Bus
	consumer Consumer
	stream   jetstream.Stream
	workers  errgroup.Group
	cursors  map[string]*subjectCursor

	// delivered is the highest stream sequence that the consumer has delivered.
	delivered atomic.Uint64
	// blocked is true while the consumer can deliver nothing new, because all that it holds is being retried.
	blocked atomic.Bool
}

// subjectCursor is how far the overtaker has come in one pass over a subject's messages.
type subjectCursor struct {
	// hasWorker is true during the subject's turn. Only that worker may use the other fields.
	hasWorker atomic.Bool
	// after is the sequence of the last message that gave up its turn in this pass, or 0 if none has.
	after uint64
	// through is where a pass that has skipped a message ends. Without it, a steady
	// flow of new messages would keep the skipped messages from being tried again.
	through uint64
}

func (o *overtaker) readConsumerState(ctx context.Context) (hasBacklog bool, _ error) {
	consumer, err := o.stream.Consumer(ctx, o.consumer.Name)
	if err != nil {
		return false, err
	}
	info := consumer.CachedInfo()
	previous := o.delivered.Swap(info.Delivered.Stream)
	// After a replica restarts, all of its messages are redelivered too, but then the consumer moves on at once.
	onlyRetries := info.NumRedelivered >= info.Config.MaxAckPending
	o.blocked.Store(onlyRetries && info.Delivered.Stream == previous)
	return info.NumPending > 0, nil
}

// startTurns gives the free workers to subjects that have messages. A map's random order gives every subject its chance.
func (o *overtaker) startTurns(ctx context.Context) error {
	counts := map[string]uint64{}
	var lastSeq uint64
	for _, filter := range o.consumer.filters() {
		info, err := o.stream.Info(ctx, jetstream.WithSubjectFilter(filter))
		if err != nil {
			return err
		}
		maps.Copy(counts, info.State.Subjects)
		lastSeq = info.State.LastSeq
	}
	maps.DeleteFunc(o.cursors, func(subject string, cursor *subjectCursor) bool {
		return counts[subject] == 0 && !cursor.hasWorker.Load()
	})
	for subject := range counts {
		o.startTurn(ctx, subject, lastSeq)
	}
	return nil
}

// startTurn does nothing if the subject already has a worker, or if no worker is free.
func (o *overtaker) startTurn(ctx context.Context, subject string, lastSeq uint64) {
	cursor := o.cursors[subject]
	if cursor == nil {
		cursor = new(subjectCursor)
		o.cursors[subject] = cursor
	}
	if cursor.hasWorker.Load() {
		return
	}
	cursor.hasWorker.Store(true)
	started := o.workers.TryGo(func() error {
		defer cursor.hasWorker.Store(false)
		o.takeTurn(ctx, subject, cursor, lastSeq)
		return nil
	})
	if !started {
		cursor.hasWorker.Store(false)
	}
}

// takeTurn handles some of a subject's messages. After an error, the subject's next turn tries again.
func (o *overtaker) takeTurn(ctx context.Context, subject string, cursor *subjectCursor, lastSeq uint64) {
	for range messagesPerTurn {
		m, found, err := o.nextInPass(ctx, subject, cursor)
		if err != nil {
			return
		}
		if !found {
			cursor.after = 0
			return
		}
		results := o.bus.handle(ctx, o.consumer, []Message{m})
		if results[0] == resultRetried {
			cursor.skip(m.Seq, lastSeq)
			continue
		}
		if err := o.deleteHandled(ctx, m); err != nil {
			return
		}
	}
}

// nextInPass returns the subject's next message that may overtake, or false if the pass is over.
func (o *overtaker) nextInPass(ctx context.Context, subject string, cursor *subjectCursor) (Message, bool, error) {
	after := cursor.after
	if o.blocked.Load() {
		after = max(after, o.delivered.Load())
	}
	m, found, err := o.bus.Next(ctx, o.consumer.Stream, subject, after)
	if err != nil || !found {
		return Message{}, false, err
	}
	heldByConsumer := m.Seq <= o.delivered.Load()
	beyondPass := cursor.after > 0 && m.Seq > cursor.through
	return m, !heldByConsumer && !beyondPass, nil
}

// skip moves the cursor past a message that must be retried. The first skip of a pass sets the pass's end.
func (c *subjectCursor) skip(seq, lastSeq uint64) {
	if c.after == 0 {
		c.through = lastSeq
	}
	c.after = seq
}

func (o *overtaker) deleteHandled(ctx context.Context, m Message) error {
	err := o.bus.streams[o.consumer.Stream].DeleteMsg(ctx, m.Seq)
	if err != nil && ctx.Err() == nil {
		o.bus.log.Debug("a message that overtook a backlog may be handled again", "consumer", o.consumer.Name, "subject", m.Subject, "error", err)
	}
	return err
}
