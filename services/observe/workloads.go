package observe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// recheck is when a workload is looked at again after a roster is sent. Had it
// changed back meanwhile, the look in between would have found nothing to say.
const recheck = 2 * time.Second

func (o *observer) hintWorkload(w *events.Workload) {
	if o.shared != nil && w != nil && w.Cluster == o.settings.Name && w.UID != "" {
		o.workloads.AddAfter(*w, gather)
	}
}

// lookAtWorkload sends the workload's roster, if that would change its gang or begin one.
func (o *observer) lookAtWorkload(ctx context.Context, w events.Workload) error {
	// The record comes first, so that the roster is no older than the end of the gang that it follows.
	adoption, last, err := o.intake.Adoption(ctx, w)
	if err != nil {
		return err
	}
	// Its roster shrinks with each Binding. The end of the start is a hint, whichever way it goes.
	if last.State == events.StateBinding && !last.FullyBound() {
		return nil
	}
	reading := o.shared.ReadWorkload(w, &last)
	if err := o.reject(ctx, w, reading); err != nil {
		return err
	}
	roster := reading.Roster
	roster.Spec.Workload, roster.Seq, roster.FailedStarts = &w, last.Adoption.Seq, last.FailedStarts()
	news := work.RosterNews{After: adoption.Gang.ID, Roster: roster}
	if last.State != "" && !last.State.Final() {
		if _, applies := gang.Apply(last, roster, time.Now()); !applies {
			if last.FullyBound() && len(roster.Pods) > len(last.Adoption.Pending) { // one may have been refused
				o.workloads.AddAfter(w, gang.RejoinPause)
			}
			return nil
		}
		news.After = ""
	} else if !roster.NeedsGang() {
		return nil
	} else if pause := time.Until(workload.NextGangAt(&last)); pause > 0 {
		o.workloads.AddAfter(w, pause)
		return nil
	}
	o.workloads.AddAfter(w, recheck)
	if err := work.Rosters.Send(ctx, o.Bus, intake.WorkloadToken(w), news); !errors.Is(err, nats.ErrMaxPayload) {
		return err
	}
	news.Roster, news.Parked = gang.Roster{}, ulid.Make().String()
	if err := o.intake.Park(ctx, news.Parked, roster); err != nil {
		return err
	}
	return work.Rosters.Send(ctx, o.Bus, intake.WorkloadToken(w), news)
}

// reject gives a workload one verdict for each set of faults that it comes to have.
func (o *observer) reject(ctx context.Context, w events.Workload, reading workload.Reading) error {
	if len(reading.Faults) == 0 || len(reading.Waiting) == 0 {
		return nil
	}
	since := time.Now()
	for _, pod := range reading.Waiting {
		if pod.CreationTimestamp.Time.Before(since) {
			since = pod.CreationTimestamp.Time
		}
	}
	id := ids.Of(since, fmt.Sprint(w, reading.Faults))
	d := intake.Decision{At: time.Now().UTC(), Verdict: events.Verdict{Queue: reading.Roster.Spec.Queue, Errors: reading.Faults}}
	if !events.ValidName(d.Verdict.Queue) {
		d.Verdict.Queue = events.NoQueue
	}
	if _, err := o.intake.Decision(ctx, d.Verdict.Queue, id); !errors.Is(err, kv.ErrNotFound) {
		return err
	}
	return o.intake.AnnounceVerdict(ctx, id, d)
}
