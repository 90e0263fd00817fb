package bind

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/logs"
)

// pendingPoll is how often a start that waits for its cluster is tried again.
const pendingPoll = 250 * time.Millisecond

// reconcile does whatever the gang's record asks of this cluster.
func (b *binder) reconcile(ctx context.Context, ref gang.Ref, read cluster.Live) error {
	b.working.LockKey(ref.ID)
	defer func() { _ = b.working.UnlockKey(ref.ID) }() // it has no error to give

	r, err := read(ctx, ref)
	if err == nil {
		r, err = b.takeIn(ctx, r)
	}
	// Each turn that leaves the state as it is has given up an extra.
	for err == nil && r.State == events.StatePlaced && r.Awaits(b.name, r.Prepared) {
		r, err = b.advance(ctx, &r, func(a cluster.Attempt, members []cluster.Member) (gang.Input, error) {
			leader, err := b.cluster.Prepare(ctx, a, members)
			return gang.Prepared{Attempt: a.Number, Cluster: b.name, Leader: leader}, err
		})
	}
	start := func(a cluster.Attempt, members []cluster.Member) (gang.Input, error) {
		return gang.Bound{Attempt: a.Number, Cluster: b.name}, b.cluster.Start(ctx, a, members)
	}
	if err == nil && r.Adopted() && r.FullyBound() {
		r, err = b.advance(ctx, &r, start) // for Pods that have joined since
	}
	for err == nil && r.State == events.StateBinding && r.Awaits(b.name, r.Bound) {
		r, err = b.advance(ctx, &r, start)
	}
	if pending, ok := errors.AsType[cluster.NotReady](err); ok {
		b.swept.AddAfter(ref, pendingPoll)
		var wait gang.Input = gang.Preparing{Attempt: r.Attempt, Message: pending.Error()}
		if cluster.DiskFull(b.cluster) {
			wait = gang.DiskFull{Attempt: r.Attempt, Cluster: b.name}
		}
		r, err = b.Gangs.Apply(ctx, ref, wait)
	}
	if err != nil {
		return err
	}
	return b.stop(ctx, &r)
}

// advance takes one step of a start on the cluster, and records how it went. An
// error other than a refusal is tried again, until the start times out.
func (b *binder) advance(ctx context.Context, r *gang.Record, step func(cluster.Attempt, []cluster.Member) (gang.Input, error)) (gang.Record, error) {
	var input gang.Input
	members, err := cluster.Members(r, b.name)
	if err == nil {
		input, err = step(cluster.AttemptOf(r), members)
	}
	if refusals, ok := errors.AsType[cluster.StartFailures](err); ok {
		input = refused(r, refusals)
	} else if err != nil {
		return *r, err
	}
	return b.Gangs.Apply(ctx, r.Ref(), input)
}

// refused undoes the start, unless the gang can do without the members.
func refused(r *gang.Record, refusals cluster.StartFailures) gang.Input {
	report := gang.Report{Attempt: r.Attempt}
	for _, refusal := range refusals {
		m := &r.Members[refusal.Rank]
		if !m.Extra && !r.FullyBound() {
			return gang.StartFailed{Attempt: r.Attempt, Rank: refusal.Rank, Message: refusal.Why, Race: refusal.Race}
		}
		status := gang.Status{State: events.MemberFailed, Reason: events.ReasonStartFailed, Message: refusal.Why, EndedAt: time.Now().UTC()}
		if refusal.Race {
			status.State, status.Reason = events.MemberStopped, events.ReasonLostRace
		}
		report.Changes = append(report.Changes, gang.Change{Rank: refusal.Rank, Pod: m.Pod.UID, Status: status})
	}
	return report
}

func (b *binder) stop(ctx context.Context, r *gang.Record) error {
	members := slices.DeleteFunc(cluster.Handles(r, b.name), func(h cluster.Handle) bool { return !h.Stopping })
	if len(members) == 0 {
		return nil
	}
	gone, err := b.stopMembers(ctx, cluster.AttemptOf(r), members)
	if len(gone) == 0 {
		return err
	}
	report := gang.Report{Attempt: r.Attempt}
	for _, rank := range gone {
		report.Changes = append(report.Changes, gang.Change{
			Rank: rank, Pod: r.Members[rank].Pod.UID, Status: gang.Status{State: events.MemberStopped, EndedAt: time.Now().UTC()},
		})
	}
	_, reportErr := b.Gangs.Apply(ctx, r.Ref(), report)
	return errors.Join(err, reportErr)
}

// stopMembers first keeps the output that would go with the members' Pods.
func (b *binder) stopMembers(ctx context.Context, a cluster.Attempt, members []cluster.Handle) (gone []int, err error) {
	if shared, ok := b.cluster.(cluster.Kubernetes); ok {
		err := shared.KeepLogs(ctx, a, members, func(ctx context.Context, tail logs.Tail) error {
			return logs.Keep(ctx, b.Bus, a.Ref, a.Number, tail)
		})
		if err != nil {
			b.Log.Warn("stopping members whose output could not all be kept", "attempt", a, "error", err)
		}
	}
	return b.cluster.Stop(ctx, a, members)
}
