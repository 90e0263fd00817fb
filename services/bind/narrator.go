package bind

import (
	"context"
	"errors"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/reconcile"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

const (
	// settle is how long news is left before it is told. Most gangs are bound by
	// then, and their Pods need not hear that they waited.
	settle = 500 * time.Millisecond
	// backlog is how many stories may wait before each is kept brief.
	backlog = 8
)

// narrator tells workloads' owners, on their cluster, how their gangs stand. It
// works apart from binding, so that it never holds a start up.
type narrator struct {
	*service.Env
	intake  *intake.Store
	cluster cluster.Kubernetes
	hints   reconcile.Queue[story]
}

// story is one of a workload's gangs, or its newest if none is named.
type story struct {
	workload events.Workload
	gang     gang.Ref
}

func (n *narrator) hint(s story) { n.hints.AddAfter(s, settle) }

func (n *narrator) loops() []service.Loop {
	return []service.Loop{
		n.hints.Follow(n.Log, 2, n.tell),
		func(ctx context.Context) error {
			return n.cluster.WatchWorkloads(ctx, func(w events.Workload) { n.hint(story{workload: w}) })
		},
	}
}

func (n *narrator) tell(ctx context.Context, s story) error {
	adoption, r, err := n.intake.Adoption(ctx, s.workload)
	if err == nil && s.gang.ID != "" && s.gang != adoption.Gang {
		// Its successor must have the last word.
		defer n.hints.Add(story{workload: s.workload})
		r, err = n.Gangs.Get(ctx, s.gang)
		if errors.Is(err, kv.ErrNotFound) {
			return nil
		}
	}
	if err != nil {
		return err
	}
	more, err := n.cluster.ReportStatus(ctx, s.workload, &r, n.hints.Len() > backlog)
	if more {
		n.hints.Add(s)
	}
	return err
}
