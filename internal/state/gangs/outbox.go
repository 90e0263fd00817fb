package gangs

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
)

// writerGrace is how long the writer of an outbox is given to publish it before another caller does.
// The stream would drop the duplicate, but a plain NATS subscriber would see it.
const writerGrace = 250 * time.Millisecond

// publishOutbox publishes those of the record's events that are not in the stream yet.
// If the gang has ended, it then moves the gang to the finished bucket.
func (s *Store) publishOutbox(ctx context.Context, current committed) error {
	published, err := s.lastPublished(ctx, current)
	if err != nil {
		return err
	}
	for _, event := range current.Outbox {
		if event.Sequence <= published {
			continue
		}
		if err := s.publishEvent(ctx, &current.Record, event); err != nil {
			return err
		}
	}
	if current.LastEvent > 0 {
		s.publishedThrough.Add(current.ID, max(published, current.LastEvent))
	}
	if current.State.Final() {
		return s.moveToFinished(ctx, current.storedRecord)
	}
	return nil
}

func (s *Store) publishEvent(ctx context.Context, record *gang.Record, event gang.Event) error {
	// The timer is set first, so that an event in the stream proves that its timer is set.
	if err := s.setTimer(ctx, record.Ref(), event); err != nil {
		return err
	}
	return s.bus.Announce(ctx, events.Event{
		ID:          ids.Event(record.ID, event.Sequence),
		Kind:        event.Kind,
		Time:        event.Time,
		Subject:     record.ID,
		Sequence:    event.Sequence,
		Traceparent: record.Traceparent,
		Gang:        &event.Data,
	})
}

// lastPublished returns the number of the gang's last event that is known to be in the stream.
// If another caller has only just written the record, it waits up to writerGrace for that caller to publish.
func (s *Store) lastPublished(ctx context.Context, current committed) (int, error) {
	cached, _ := s.publishedThrough.Get(current.ID)
	known, _ := cached.(int)
	if current.ownWrite || len(current.Outbox) == 0 || known >= current.LastEvent {
		return known, nil
	}
	for pause := time.Millisecond; ; pause *= 2 {
		published, err := s.bus.LastEvent(ctx, current.Queue, current.ID)
		if err != nil {
			return 0, err
		}
		graceIsOver := pause > writerGrace || time.Since(current.Outbox[0].Time) > writerGrace
		if published >= current.LastEvent || graceIsOver {
			return published, nil
		}
		time.Sleep(pause)
	}
}
