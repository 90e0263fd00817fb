package local

import (
	"context"
	"os"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// lockCheckInterval is how often the watcher tries the locks of attempts that show no change.
// That is the only way to notice a shim that was killed.
const lockCheckInterval = 20 * pollInterval

// Observe reads each member's folder.
func (c *Cluster) Observe(_ context.Context, a cluster.Attempt, _ []cluster.Handle) (map[int]gang.Status, error) {
	members, err := c.dir.observeMembers(a)
	if err != nil {
		return nil, err
	}
	statuses := make(map[int]gang.Status, len(members))
	for rank, member := range members {
		statuses[rank] = member.Status
	}
	return statuses, nil
}

// Alive lists the members that have not ended. It reads only the attempts that have an activity file.
func (c *Cluster) Alive(context.Context) (map[cluster.Attempt][]cluster.Handle, error) {
	active, err := c.dir.attemptsIn(activeDir)
	if err != nil {
		return nil, err
	}
	alive := map[cluster.Attempt][]cluster.Handle{}
	for _, a := range active {
		members, err := c.dir.observeMembers(a)
		if err != nil {
			return nil, err
		}
		for rank, member := range members {
			if member.State.Ended() {
				continue
			}
			node := member.Node
			if node == "" {
				node = c.dir.member(a, rank).nodeWithoutStatus()
			}
			alive[a] = append(alive[a], cluster.Handle{Rank: rank, Node: node})
		}
	}
	return alive, nil
}

// nodeWithoutStatus returns the node of a member whose shim has written no status. Such a member may
// be running all the same, if the disk is full. A member that no shim has taken has no node.
func (m memberDir) nodeWithoutStatus() string {
	if by, _ := m.takenBy(); by != takenByShim {
		return ""
	}
	var p process
	_ = readJSON(m.path(processFile), &p) // a member without this file cannot be running
	return p.Node
}

// Watch calls changed for each attempt whose activity file grows, or that has lost a member or ended.
// It removes the activity files of attempts that have ended.
func (c *Cluster) Watch(ctx context.Context, changed func(cluster.Attempt)) error {
	w := &watcher{dir: c.dir, changed: changed, locksCheckedAt: time.Now()}
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	for {
		if err := w.poll(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		}
	}
}

type watcher struct {
	dir     clusterDir
	changed func(cluster.Attempt)
	// sizes are those of the activity files at the previous poll.
	sizes          map[cluster.Attempt]int64
	locksCheckedAt time.Time
}

func (w *watcher) poll() error {
	active, err := w.dir.attemptsIn(activeDir)
	if err != nil {
		return err
	}
	lockCheckDue := time.Since(w.locksCheckedAt) >= lockCheckInterval
	if lockCheckDue {
		w.locksCheckedAt = time.Now()
	}
	sizes := map[cluster.Attempt]int64{}
	for _, a := range active {
		if info, err := os.Stat(w.dir.activityPath(a)); err == nil {
			sizes[a] = info.Size()
		}
		if sizes[a] != w.sizes[a] {
			w.changed(a)
		} else if lockCheckDue {
			w.checkUnchanged(a)
		}
	}
	w.sizes = sizes
	return nil
}

// checkUnchanged reports an attempt that has lost a member or has ended, although its activity file has not grown.
func (w *watcher) checkUnchanged(a cluster.Attempt) {
	members, err := w.dir.observeMembers(a)
	if err != nil {
		return // the next check tries again
	}
	anyLost := false
	allEnded := true
	for _, member := range members {
		anyLost = anyLost || member.Reason == events.ReasonMemberLost
		allEnded = allEnded && member.State.Ended()
	}
	if allEnded {
		// CleanUp goes by the folder's time, so logs are kept from this moment, however long ago the members ended.
		_ = os.Chtimes(w.dir.attemptPath(a), time.Time{}, time.Now())
		_ = os.Remove(w.dir.activityPath(a)) // if this fails, the next check tries again
	}
	if anyLost || allEnded {
		w.changed(a)
	}
}
