package observe

import (
	"context"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// maxStartCheckPause is the longest pause between two checks of a start that is under way.
const maxStartCheckPause = 5 * time.Second

// checkStart tells a gang of its members that make no progress, and checks again soon while any member is starting.
func (m *memberReporter) checkStart(ctx context.Context, r *gang.Record, statuses map[int]gang.Status) error {
	starting := slices.DeleteFunc(r.Starting(m.name), func(rank int) bool {
		return !r.Members[rank].Expected && statuses[rank].State != events.MemberPending
	})
	if len(starting) == 0 {
		return nil
	}
	m.queue.AddAfter(r.Ref(), min(r.StartTimeout/4, maxStartCheckPause))

	stalls, err := m.findStalls(ctx, r, starting)
	if err != nil {
		return err
	}
	// Even with no stalls, the gang may have to fail for its policy or its time limit.
	stalled := gang.Stalled{Attempt: r.Attempt, Members: stalls}
	if !wouldChange(r, stalled) {
		return nil
	}
	_, err = m.Gangs.Apply(ctx, r.Ref(), stalled)
	return err
}

// findStalls asks the cluster, if it can tell. Otherwise every member that is still starting after
// the start timeout has stalled, except that a full disk puts that timeout off.
func (m *memberReporter) findStalls(ctx context.Context, r *gang.Record, starting []int) ([]gang.Stall, error) {
	if detector, ok := m.cluster.(cluster.StallDetector); ok {
		return detector.Stalls(ctx, r, starting)
	}
	if cluster.DiskFull(m.cluster) {
		_, err := m.Gangs.Apply(ctx, r.Ref(), gang.DiskFull{Attempt: r.Attempt, Cluster: m.name})
		return nil, err
	}
	if time.Since(r.StartTimedFrom()) < r.StartTimeout {
		return nil, nil
	}
	var stalls []gang.Stall
	for _, rank := range starting {
		stalls = append(stalls, gang.Stall{Rank: rank, Message: "cluster " + m.name + " has not launched it"})
	}
	return stalls, nil
}
