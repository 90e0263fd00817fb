package advise

import (
	"context"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/ids"
)

// storagePerAdvice keeps open advice to a few hundredths of the bucket that leases and plans need too.
const storagePerAdvice = 512 << 10

// publish tells of what has changed since any owner last did. The events go first and
// their ids come from the stored round, so a crash before it is stored repeats them.
func (a *advisor) publish(ctx context.Context, r advice.Reading, known func(advice.Topic) bool) error {
	advised, err := ReadAdvised(ctx, a.control)
	if err != nil {
		return err
	}
	var changes []advice.Change
	advised.Open, changes = advice.Update(advised.Open, r, int(a.Config.Storage.Value()/storagePerAdvice), known)
	if len(changes) == 0 {
		return nil
	}
	advised.Round++
	for _, c := range changes {
		o := c.Topic.Owner
		owner := ids.Timeless(o.Queue, o.Cluster, o.Namespace, o.Kind, o.Workload)
		id := ids.Timeless(owner, c.Topic.Container, c.Topic.Shape, c.Topic.Resource, c.Topic.GPU, c.Topic.Pod, string(c.Kind), fmt.Sprint(advised.Round))
		if err := a.Bus.Announce(ctx, events.Event{ID: id, Kind: c.Kind, Time: time.Now(), Subject: owner, Advice: &c.Data}); err != nil {
			return err
		}
	}
	// An owner that is shutting down must not leave its successor to say it all again.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	return WriteAdvised(ctx, a.control, advised)
}
