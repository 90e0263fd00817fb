package web

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
)

const (
	// fetchSize is the most events that are held in memory for one client.
	fetchSize = 64
	// In a NATS cluster, the route to a new consumer takes a moment to spread. For newConsumerWait after
	// a feed opens, a fetch that finds no responder is repeated after newConsumerRetry.
	newConsumerWait  = time.Second
	newConsumerRetry = 5 * time.Millisecond
)

var errEventLost = errors.New("an event was lost on its way from NATS")

// feed copies events from a JetStream consumer to one HTTP client, with no gap and no repeat.
// It does not recover from faults. It ends, and the client resumes from its last id, as every client must be able to do.
type feed struct {
	// queue, gangID and kinds filter the events. An empty filter matches all.
	queue     string
	gangID    string
	kinds     []events.Kind
	keepAlive time.Duration
	stream    jetstream.Stream
	consumer  jetstream.Consumer

	// position is the stream sequence up to which the client has every event that it asked for.
	position uint64
	// received counts the consumer's deliveries.
	received uint64
	// checkedThrough is the number of the last delivery before which the stream is known to have dropped nothing.
	checkedThrough uint64
	// lastSeqAtKeepAlive is where the stream ended when the previous keep-alive was sent.
	lastSeqAtKeepAlive uint64
	// behind says that the consumer had more events pending after its last delivery.
	behind bool
	// ended says that the client has had the gang's final event.
	ended bool
}

func (f *feed) createConsumer(ctx context.Context) error {
	// The call is not cancelled if the client leaves, or it could leave behind a consumer whose name is unknown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jetStreamTimeout)
	defer cancel()
	consumer, err := f.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		Description:       "an HTTP event stream",
		FilterSubjects:    f.filterSubjects(),
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       f.position + 1,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: time.Minute,
	})
	f.consumer = consumer
	return err
}

func (f *feed) filterSubjects() []string {
	// One gang's feed reads every kind, because the final event ends the feed even if the client does not want that event.
	if f.gangID != "" || len(f.kinds) == 0 {
		return []string{events.Subject(f.queue, f.gangID, "")}
	}
	var subjects []string
	distinctKinds := slices.Compact(slices.Sorted(slices.Values(f.kinds)))
	for _, kind := range distinctKinds {
		subjects = append(subjects, events.Subject(f.queue, "", kind))
	}
	return subjects
}

func (f *feed) deleteConsumer(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = f.stream.DeleteConsumer(ctx, f.consumer.CachedInfo().Name) // a consumer that is left behind expires
}

// run sends events until the gang's final event, a fault, or the end of ctx.
func (f *feed) run(ctx context.Context, out sseWriter) error {
	if err := out.writeOpening(f.position); err != nil {
		return err
	}
	opened := time.Now()
	for !f.ended {
		err := f.forwardBatch(ctx, out)
		if errors.Is(err, nats.ErrNoResponders) && time.Since(opened) < newConsumerWait {
			time.Sleep(newConsumerRetry)
			continue
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// forwardBatch sends the events of one fetch as they come. If none comes in time, it sends a keep-alive.
func (f *feed) forwardBatch(ctx context.Context, out sseWriter) error {
	batch, err := f.consumer.Fetch(fetchSize, jetstream.FetchMaxWait(f.keepAlive))
	if err != nil {
		return err
	}
	receivedBefore := f.received
	if err := f.forwardAll(ctx, batch.Messages(), out); err != nil {
		return err
	}
	if f.ended {
		return nil
	}
	if err := batch.Error(); err != nil {
		return err
	}
	if f.received == receivedBefore {
		return f.sendKeepAlive(ctx, out)
	}
	return nil
}

// forwardAll sends messages until their channel is closed or the feed ends.
func (f *feed) forwardAll(ctx context.Context, messages <-chan jetstream.Msg, out sseWriter) error {
	for !f.ended {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case msg, open := <-messages:
			if !open {
				return nil
			}
			if err := f.forward(ctx, msg, len(messages), out); err != nil {
				return err
			}
		}
	}
	return nil
}

// forward sends one event. Buffered is how many later messages have already come from NATS.
func (f *feed) forward(ctx context.Context, msg jetstream.Msg, buffered int, out sseWriter) error {
	f.received++
	meta, err := msg.Metadata()
	if err != nil {
		return errEventLost
	}
	if meta.Sequence.Consumer != f.received {
		return errEventLost
	}
	if meta.Sequence.Stream <= f.position {
		return nil // the consumer is on a NATS replica that was behind, and the client has this event
	}
	if err := f.checkNothingDropped(ctx, meta.Sequence.Stream, buffered); err != nil {
		return err
	}

	kind := kindOf(msg.Subject())
	f.position = meta.Sequence.Stream
	f.behind = meta.NumPending > 0
	f.ended = f.gangID != "" && kind.Final()
	if len(f.kinds) > 0 && !slices.Contains(f.kinds, kind) {
		return out.writePosition(f.position)
	}
	return out.writeEvent(f.position, msg.Data())
}

// kindOf returns the last token of an event's subject.
func kindOf(subject string) events.Kind {
	return events.Kind(subject[strings.LastIndex(subject, ".")+1:])
}

// checkNothingDropped returns errEventLost if the stream may have dropped an event between the position and seq.
//
// A consumer skips events that the stream has dropped just as it skips events that the filter leaves out. So a jump
// from 10 to 20 is harmless if the stream still begins at 11 or before, and is a loss if the stream begins at 15.
// Only a feed that is behind can lose events in this way, and one check covers all the messages that are buffered.
func (f *feed) checkNothingDropped(ctx context.Context, seq uint64, buffered int) error {
	jumped := seq > f.position+1
	if !jumped || !f.behind || f.received <= f.checkedThrough {
		return nil
	}
	stored, err := f.streamState(ctx)
	if err != nil {
		return err
	}
	if stored.FirstSeq > f.position+1 {
		return errEventLost
	}
	f.checkedThrough = f.received + uint64(buffered)
	return nil
}

// sendKeepAlive also moves the position past the events that the filter left out.
// Otherwise the id of a quiet feed would in time be older than the oldest event, and the client could not resume.
func (f *feed) sendKeepAlive(ctx context.Context, out sseWriter) error {
	ctx, cancel := context.WithTimeout(ctx, jetStreamTimeout)
	defer cancel()
	consumer, err := f.consumer.Info(ctx)
	if err != nil {
		return err
	}
	if consumer.Delivered.Consumer != f.received {
		return errEventLost
	}
	if consumer.NumPending == 0 {
		// The stream's end was read before the consumer was found to have nothing pending, so no wanted event lies before it.
		f.position = max(f.position, f.lastSeqAtKeepAlive)
	}
	stored, err := f.streamState(ctx)
	if err != nil {
		return err
	}
	f.lastSeqAtKeepAlive = stored.LastSeq
	return out.writeKeepAlive(f.position)
}

func (f *feed) streamState(ctx context.Context) (jetstream.StreamState, error) {
	ctx, cancel := context.WithTimeout(ctx, jetStreamTimeout)
	defer cancel()
	info, err := f.stream.Info(ctx)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return info.State, nil
}
