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

// notReadyPoll is how often a start that waits for its cluster is tried again.
const notReadyPoll = 250 * time.Millisecond

func (b *binder) settleAndReconcile(ctx context.Context, ref gang.Ref) error {
	return b.reconcile(ctx, ref, func() (gang.Record, error) { return b.Gangs.Settle(ctx, ref) })
}

// reconcile does whatever the gang's record asks of this cluster. It reads the record under the gang's lock.
func (b *binder) reconcile(ctx context.Context, ref gang.Ref, read func() (gang.Record, error)) error {
	b.gangLocks.LockKey(ref.ID)
	defer func() { _ = b.gangLocks.UnlockKey(ref.ID) }() // it has no error to give

	r, err := read()
	if err != nil {
		return err
	}
	if err := b.recoverMembers(ctx, &r); err != nil {
		return err
	}
	err = b.startMembers(ctx, &r)
	if notReady, ok := errors.AsType[cluster.NotReady](err); ok {
		b.queue.AddAfter(ref, notReadyPoll)
		err = b.apply(ctx, &r, b.waitInput(&r, notReady))
	}
	if err != nil {
		return err
	}
	return b.stopUnwantedMembers(ctx, &r)
}

// apply gives the gang an input, and replaces r with the record that results.
func (b *binder) apply(ctx context.Context, r *gang.Record, input gang.Input) error {
	next, err := b.Gangs.Apply(ctx, r.Ref(), input)
	if err != nil {
		return err
	}
	*r = next
	return nil
}

// recoverMembers comes before anything else is done for a gang, since its record may be from an
// older copy of the store. A submitted gang resumes the attempt that its cluster runs.
// An adopted gang has been given its strays in a roster, and their Pods must be marked as its own.
func (b *binder) recoverMembers(ctx context.Context, r *gang.Record) error {
	recoverer, ok := b.cluster.(cluster.Recoverer)
	if !ok {
		return nil
	}
	if resume, found := recoverer.FindUnrecordedAttempt(r); found {
		return b.apply(ctx, r, resume)
	}
	return recoverer.MarkRecoveredPods(ctx, r)
}

// startMembers takes the start as far as this cluster can. Each loop repeats only after the gang
// has given up an extra that could not start, so that the other members are tried again.
func (b *binder) startMembers(ctx context.Context, r *gang.Record) error {
	for r.AwaitsPrepare(b.name) {
		if err := b.runPhase(ctx, r, b.prepare); err != nil {
			return err
		}
	}
	if r.FillsGaps() && r.FullyBound() { // some joiners may have been given slots
		if err := b.runPhase(ctx, r, b.start); err != nil {
			return err
		}
	}
	for r.AwaitsBind(b.name) {
		if err := b.runPhase(ctx, r, b.start); err != nil {
			return err
		}
	}
	return nil
}

// phase does one phase of a start on the cluster, and returns the input that records its success.
type phase func(context.Context, cluster.Attempt, []cluster.Member) (gang.Input, error)

func (b *binder) prepare(ctx context.Context, a cluster.Attempt, members []cluster.Member) (gang.Input, error) {
	leader, err := b.cluster.Prepare(ctx, a, members)
	return gang.Prepared{Attempt: a.Number, Cluster: b.name, Leader: leader}, err
}

func (b *binder) start(ctx context.Context, a cluster.Attempt, members []cluster.Member) (gang.Input, error) {
	err := b.cluster.Start(ctx, a, members)
	return gang.Bound{Attempt: a.Number, Cluster: b.name}, err
}

// runPhase runs a phase for the members that have yet to start, and records how it went. It returns any
// error that is not a failure to start, so that the phase is tried again until the start times out.
func (b *binder) runPhase(ctx context.Context, r *gang.Record, run phase) error {
	var input gang.Input
	members, err := cluster.Members(r, b.name)
	if err == nil {
		input, err = run(ctx, cluster.AttemptOf(r), members)
	}
	if failures, ok := errors.AsType[cluster.StartFailures](err); ok {
		return b.apply(ctx, r, failureInput(r, failures))
	}
	if changed, ok := errors.AsType[cluster.NeedsChanged](err); ok {
		return b.apply(ctx, r, gang.StartFailed{Attempt: r.Attempt, Rank: changed.Rank, Message: changed.Why, Race: true, Admitted: changed.Admitted})
	}
	if err != nil {
		return err
	}
	return b.apply(ctx, r, input)
}

// failureInput undoes the start, unless the gang can do without the members that failed.
func failureInput(r *gang.Record, failures cluster.StartFailures) gang.Input {
	report := gang.Report{Attempt: r.Attempt}
	for _, failure := range failures {
		m := &r.Members[failure.Rank]
		if !m.Extra && !r.FullyBound() {
			return gang.StartFailed{Attempt: r.Attempt, Rank: failure.Rank, Message: failure.Why, Race: failure.Race}
		}
		status := gang.Status{State: events.MemberFailed, Reason: events.ReasonStartFailed, Message: failure.Why, EndedAt: time.Now().UTC()}
		if failure.Race {
			status.State, status.Reason = events.MemberStopped, events.ReasonLostRace
		}
		report.Changes = append(report.Changes, gang.Change{Rank: failure.Rank, Pod: m.Pod.UID, Status: status})
	}
	return report
}

// waitInput says what a start waits for.
func (b *binder) waitInput(r *gang.Record, notReady cluster.NotReady) gang.Input {
	if cluster.DiskFull(b.cluster) {
		return gang.DiskFull{Attempt: r.Attempt, Cluster: b.name}
	}
	return gang.Preparing{Attempt: r.Attempt, Message: notReady.Error()}
}

// stopUnwantedMembers stops the members that the record wants gone, and records any that are gone at once.
func (b *binder) stopUnwantedMembers(ctx context.Context, r *gang.Record) error {
	unwanted := slices.DeleteFunc(cluster.Handles(r, b.name), func(h cluster.Handle) bool { return !h.Stopping })
	if len(unwanted) == 0 {
		return nil
	}
	gone, stopErr := b.stop(ctx, cluster.AttemptOf(r), unwanted)
	if len(gone) == 0 {
		return stopErr
	}
	stopped := gang.Status{State: events.MemberStopped, EndedAt: time.Now().UTC()}
	report := gang.Report{Attempt: r.Attempt}
	for _, rank := range gone {
		report.Changes = append(report.Changes, gang.Change{Rank: rank, Pod: r.Members[rank].Pod.UID, Status: stopped})
	}
	reportErr := b.apply(ctx, r, report)
	return errors.Join(stopErr, reportErr)
}

// stop first keeps any output that would be lost with the members.
func (b *binder) stop(ctx context.Context, a cluster.Attempt, members []cluster.Handle) (gone []int, err error) {
	if keeper, ok := b.cluster.(cluster.LogKeeper); ok {
		keep := func(ctx context.Context, tail logs.Tail) error { return logs.Store(ctx, b.Bus, a.Ref, a.Number, tail) }
		if err := keeper.KeepLogs(ctx, a, members, keep); err != nil {
			b.Log.Warn("stopping members whose output could not all be kept", "attempt", a, "error", err)
		}
	}
	return b.cluster.Stop(ctx, a, members)
}
