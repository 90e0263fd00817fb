package bind

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/reconcile"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/intake"
)

const (
	// statusDelay is how long a change waits before it is reported. Most gangs are bound by
	// then, and their Pods need not be told that they waited.
	statusDelay = 500 * time.Millisecond
	// briefAbove is the length of the queue beyond which each report is kept brief.
	briefAbove    = 8
	statusWorkers = 2
)

// workloadUpdater writes to workloads: it reports how their gangs stand, and deletes those that Slurm has revoked.
// The reports have a queue and workers of their own, so that they never hold up a start.
type workloadUpdater struct {
	*service.Env
	adoptions *intake.Store
	host      cluster.WorkloadHost
	queue     reconcile.Queue[workloadGang]
}

// workloadGang is one of a workload's gangs. If the gang is not named, it is the workload's newest.
type workloadGang struct {
	workload events.Workload
	gang     gang.Ref
}

func (u *workloadUpdater) enqueue(w events.Workload, ref gang.Ref) {
	u.queue.AddAfter(workloadGang{workload: w, gang: ref}, statusDelay)
}

func (u *workloadUpdater) loops() []service.Loop {
	watch := func(ctx context.Context) error {
		return u.host.WatchWorkloads(ctx, func(w events.Workload) { u.enqueue(w, gang.Ref{}) })
	}
	return []service.Loop{u.queue.Workers(u.Log, statusWorkers, u.reportStatus), watch}
}

func (u *workloadUpdater) reportStatus(ctx context.Context, key workloadGang) error {
	adoption, r, err := u.adoptions.Adoption(ctx, key.workload)
	if err != nil {
		return err
	}
	hasSuccessor := key.gang.ID != "" && key.gang != adoption.Gang
	if hasSuccessor {
		// The newest gang's status must be the one that remains.
		defer u.queue.Add(workloadGang{workload: key.workload})
		r, err = u.Gangs.Find(ctx, key.gang)
		if err != nil {
			return err
		}
		if !r.Exists() {
			return nil
		}
	}
	brief := u.queue.Len() > briefAbove
	more, err := u.host.ReportStatus(ctx, key.workload, &r, brief)
	if more {
		u.queue.Add(key)
	}
	return err
}

// deleteIfRevoked reads finished gangs too, because a gang that had no members yet ends as it is revoked.
func (u *workloadUpdater) deleteIfRevoked(ctx context.Context, ref gang.Ref) error {
	r, err := u.Gangs.Find(ctx, ref)
	if err != nil {
		return err
	}
	if !workload.MustBeDeleted(&r) {
		return nil
	}
	return u.host.DeleteWorkload(ctx, &r)
}
