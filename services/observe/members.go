package observe

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/work"
)

// look reports how the cluster differs from a gang's record. It reads the record
// first, so whatever that says was started, the cluster must know of.
func (o *observer) look(ctx context.Context, ref gang.Ref) error {
	r, err := o.read(ctx, ref)
	// Until the bound event, which is a hint too, the start is bind's to report.
	if err != nil || !r.FullyBound() && r.State != events.StateStopping {
		return err
	}
	// A record from an older copy of the store must not hear that its attempt's members are gone.
	if o.shared != nil {
		if resume, found := o.shared.FindUnrecordedAttempt(&r); found {
			r, err = o.Gangs.Apply(ctx, ref, resume)
		}
		if err != nil {
			return err
		}
	}
	members := cluster.Handles(&r, o.settings.Name)
	observed, err := o.cluster.Observe(ctx, cluster.AttemptOf(&r), members)
	if err != nil {
		return err
	}
	var changes []gang.Change
	for _, h := range members {
		m := &r.Members[h.Rank]
		seen, known := observed[h.Rank]
		if !known && !m.Preempted && slices.Contains(r.Bound, m.Cluster) {
			seen = gang.Status{
				State: events.MemberFailed, Reason: events.ReasonMemberLost, EndedAt: time.Now().UTC(),
				Message: "it is unexpectedly missing in cluster " + m.Cluster,
			}
		}
		if m.AdvancedBy(seen) {
			changes = append(changes, gang.Change{Rank: h.Rank, Pod: h.Pod.UID, Status: seen})
		}
	}
	// Earlier ends go first, so that a later batch never holds the first failure.
	slices.SortStableFunc(changes, func(a, b gang.Change) int { return a.EndedAt.Compare(b.EndedAt) })
	if err := o.report(ctx, ref, r.Attempt, changes); err != nil {
		return err
	}
	return o.timeStart(ctx, &r, observed)
}

// stallCheck is the longest pause between two looks at a start that is under way.
const stallCheck = 5 * time.Second

// timeStart tells a gang of the members that make no progress, and looks again while any is starting.
func (o *observer) timeStart(ctx context.Context, r *gang.Record, observed map[int]gang.Status) (err error) {
	ranks := slices.DeleteFunc(r.Starting(o.settings.Name), func(rank int) bool {
		return !r.Members[rank].Expected && observed[rank].State != events.MemberPending
	})
	if len(ranks) == 0 {
		return nil
	}
	o.gangs.AddAfter(r.Ref(), min(r.StartTimeout/4, stallCheck))
	stalled := gang.Stalled{Attempt: r.Attempt}
	switch {
	case o.shared != nil:
		stalled.Members, err = o.shared.Stalls(ctx, r, ranks)
	case cluster.DiskFull(o.cluster):
		_, err = o.Gangs.Apply(ctx, r.Ref(), gang.DiskFull{Attempt: r.Attempt, Cluster: o.settings.Name})
	case time.Since(r.StartTimedFrom()) >= r.StartTimeout:
		for _, rank := range ranks {
			stalled.Members = append(stalled.Members, gang.Stall{Rank: rank, Message: "cluster " + o.settings.Name + " has not launched it"})
		}
	}
	if _, applies := gang.Apply(*r, stalled, time.Now()); err != nil || !applies {
		return err
	}
	_, err = o.Gangs.Apply(ctx, r.Ref(), stalled)
	return err
}

// read saves a call for the first look at a start, which is the only one that most gangs need.
func (o *observer) read(ctx context.Context, ref gang.Ref) (gang.Record, error) {
	number, ok := o.bound.LoadAndDelete(ref)
	if !ok {
		return o.Gangs.Live(ctx, ref)
	}
	return o.Gangs.LiveAtLeast(ctx, ref, number.(int))
}

// report sends as few batches as will fit, since each costs a write of the record.
func (o *observer) report(ctx context.Context, ref gang.Ref, attempt int, changes []gang.Change) error {
	if len(changes) == 0 {
		return nil
	}
	err := work.Reports.Send(ctx, o.Bus, ref.ID, gang.Command[gang.Report]{Gang: ref, Input: gang.Report{Attempt: attempt, Changes: changes}})
	if half := len(changes) / 2; half > 0 && errors.Is(err, nats.ErrMaxPayload) {
		return errors.Join(o.report(ctx, ref, attempt, changes[:half]), o.report(ctx, ref, attempt, changes[half:]))
	}
	return err
}
