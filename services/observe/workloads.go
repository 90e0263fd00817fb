package observe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/oklog/ulid/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/reconcile"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// recheckAfter is when a workload is read again after a change to it was sent. Until that change is in the record,
// a workload that has changed back looks the same as the record, and nothing would be sent for it.
const recheckAfter = 2 * time.Second

// workloadReporter keeps each workload's gang up to date with the workload, and begins a gang where one is needed.
type workloadReporter struct {
	observedCluster
	host    cluster.WorkloadHost
	intake  *intake.Store
	members *memberReporter
	queue   reconcile.Queue[events.Workload]
}

func (wr *workloadReporter) loops() []service.Loop {
	watch := func(ctx context.Context) error { return wr.host.WatchWorkloads(ctx, wr.enqueue) }
	return []service.Loop{watch, wr.queue.Workers(wr.Log, workers, wr.reconcile)}
}

// enqueue passes over a workload that has no UID, which Pods name but which does not exist yet.
func (wr *workloadReporter) enqueue(w events.Workload) {
	if w.UID != "" {
		wr.queue.AddAfter(w, batchDelay)
	}
}

func (wr *workloadReporter) reconcile(ctx context.Context, w events.Workload) error {
	// The record is read first, so that the roster is no older than the end of the gang that it may follow.
	adoption, last, err := wr.intake.Adoption(ctx, w)
	if err != nil {
		return err
	}
	if last.State == events.StateBinding && !last.FullyBound() {
		return nil // the roster shrinks with each Binding, and the end of the start will enqueue the workload again
	}
	reading := wr.host.ReadWorkload(w, &last)
	if err := wr.rejectIfFaulty(ctx, w, reading); err != nil {
		return err
	}
	roster := reading.Roster
	roster.Spec.Workload = &w
	roster.Seq = last.Adoption.Seq // so that wouldChange does not take it for stale
	roster.FailedStarts = last.FailedStarts()

	switch {
	case !last.Exists() || last.State.Final():
		return wr.beginGang(ctx, roster, adoption.Gang.ID, workload.NextGangAt(&last))
	case last.TakesReports() && roster.Phase.Over() && len(roster.Strays) == 0:
		return wr.reportEnd(ctx, &last, roster)
	default:
		return wr.updateGang(ctx, &last, roster)
	}
}

// beginGang asks for a gang to follow the one with the id after, which is empty for a workload's first.
func (wr *workloadReporter) beginGang(ctx context.Context, roster gang.Roster, after string, notBefore time.Time) error {
	if !roster.NeedsGang() {
		return nil
	}
	if pause := time.Until(notBefore); pause > 0 {
		wr.queue.AddAfter(*roster.Spec.Workload, pause)
		return nil
	}
	return wr.send(ctx, work.RosterMessage{After: after, Roster: roster})
}

// reportEnd sends the end of a bound gang's workload in a report, together with the members' statuses as they are now.
// A roster would go to another service, and race with the report of the members' own ends.
func (wr *workloadReporter) reportEnd(ctx context.Context, r *gang.Record, roster gang.Roster) error {
	end := &gang.WorkloadEnd{Demand: roster.Demand, Seq: roster.Seq}
	if !wouldChange(r, gang.Report{Attempt: r.Attempt, WorkloadEnd: end}) {
		return nil
	}
	wr.queue.AddAfter(*roster.Spec.Workload, recheckAfter)
	return wr.members.report(ctx, *r, end)
}

func (wr *workloadReporter) updateGang(ctx context.Context, r *gang.Record, roster gang.Roster) error {
	if wouldChange(r, roster) {
		return wr.send(ctx, work.RosterMessage{Roster: roster})
	}
	// An unbound Pod that is not pending has a slot. If its Binding was refused, it may join again after a pause.
	if r.FullyBound() && len(roster.Pods) > len(r.Adoption.Pending) {
		wr.queue.AddAfter(*roster.Spec.Workload, gang.RejoinPause)
	}
	return nil
}

// send hands a roster to the service assemble. It parks a roster that is too large for a message.
func (wr *workloadReporter) send(ctx context.Context, news work.RosterMessage) error {
	w := *news.Roster.Spec.Workload
	wr.queue.AddAfter(w, recheckAfter)
	err := work.Rosters.Send(ctx, wr.Bus, intake.WorkloadToken(w), news)
	if !errors.Is(err, nats.ErrMaxPayload) {
		return err
	}
	parked := work.RosterMessage{After: news.After, Parked: ulid.Make().String()}
	if err := wr.intake.Park(ctx, parked.Parked, news.Roster); err != nil {
		return err
	}
	return work.Rosters.Send(ctx, wr.Bus, intake.WorkloadToken(w), parked)
}

// rejectIfFaulty gives a workload whose Pods wait one verdict for each different set of faults that it comes to have.
func (wr *workloadReporter) rejectIfFaulty(ctx context.Context, w events.Workload, reading workload.Reading) error {
	if len(reading.Faults) == 0 || len(reading.Waiting) == 0 {
		return nil
	}
	queue := reading.Roster.Spec.Queue
	if !events.ValidName(queue) {
		queue = events.NoQueue
	}
	id := ids.Of(earliestCreation(reading.Waiting), fmt.Sprint(w, reading.Faults))
	_, err := wr.intake.Decision(ctx, queue, id)
	if !errors.Is(err, kv.ErrNotFound) {
		return err // nil if the verdict has been given
	}
	rejection := intake.Decision{At: time.Now().UTC(), Verdict: events.Verdict{Queue: queue, Errors: reading.Faults}}
	return wr.intake.AnnounceVerdict(ctx, id, rejection)
}

func earliestCreation(pods []*corev1.Pod) time.Time {
	earliest := time.Now()
	for _, pod := range pods {
		if pod.CreationTimestamp.Time.Before(earliest) {
			earliest = pod.CreationTimestamp.Time
		}
	}
	return earliest
}
