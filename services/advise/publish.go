package advise

import (
	"context"
	"strconv"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/ids"
)

const (
	// storagePerAdvice is the configured storage that allows one more piece of open advice. It keeps
	// the list to a few hundredths of the control bucket, which leases and plans need too.
	storagePerAdvice = 512 << 10
	// writeTimeout bounds the write that follows the events.
	writeTimeout = 2 * time.Second
)

// publish emits an event for each change since any owner last published, and then stores the open advice.
// The ids of the events derive from the stored round, so a crash before the write repeats the events with the same ids.
func (a *advisor) publish(ctx context.Context, m advice.Measurements, wasObservable func(advice.Topic) bool) error {
	published, err := readPublished(ctx, a.control)
	if err != nil {
		return err
	}
	limit := int(a.Config.Storage.Value() / storagePerAdvice)
	open, changes := advice.Update(published.Open, m, limit, wasObservable)
	if len(changes) == 0 {
		return nil
	}
	published.Open = open
	published.Round++
	for _, change := range changes {
		if err := a.Bus.Announce(ctx, adviceEvent(change, published.Round)); err != nil {
			return err
		}
	}
	// The write goes ahead even during a shutdown, or the next owner would publish everything again.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	return WritePublished(ctx, a.control, published)
}

func adviceEvent(change advice.Change, round int) events.Event {
	topic := change.Topic
	ownerID := ids.Timeless(topic.Queue, topic.Cluster, topic.Namespace, topic.Kind, topic.Workload)
	id := ids.Timeless(ownerID, topic.Container, topic.Shape, topic.Resource, topic.GPU, topic.Pod, string(change.Kind), strconv.Itoa(round))
	return events.Event{ID: id, Kind: change.Kind, Time: time.Now(), Subject: ownerID, Advice: &change.Data}
}
