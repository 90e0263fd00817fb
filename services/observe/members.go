package observe

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/reconcile"
	"github.com/muster-scheduler/muster/internal/runtime/service"
)

// memberReporter tells the service failure how a gang's members differ from its record.
type memberReporter struct {
	observedCluster
	queue reconcile.Queue[gang.Ref]
	// boundEvents has the number of each bound event that has yet to be acted on, by gang.Ref.
	boundEvents sync.Map
}

func (m *memberReporter) loops() []service.Loop {
	var delay time.Duration
	if _, isRemote := m.cluster.(cluster.Remote); isRemote {
		delay = batchDelay
	}
	watch := func(ctx context.Context) error {
		return m.cluster.Watch(ctx, func(a cluster.Attempt) { m.queue.AddAfter(a.Ref, delay) })
	}
	return []service.Loop{watch, m.queue.Workers(m.Log, workers, m.reconcile)}
}

func (m *memberReporter) enqueueAfter(e service.GangEvent) {
	if e.Kind == events.Bound && !e.Redelivered {
		m.boundEvents.Store(e.Ref, e.Sequence)
	} else {
		m.boundEvents.Delete(e.Ref) // a cached record might lack this change
	}
	m.queue.Add(e.Ref)
}

// readRecord may use a cached record just after the bound event. For most gangs that is the only reconciliation.
func (m *memberReporter) readRecord(ctx context.Context, ref gang.Ref) (gang.Record, error) {
	boundEvent, justBound := m.boundEvents.LoadAndDelete(ref)
	if justBound {
		return m.Gangs.LiveAtLeast(ctx, ref, boundEvent.(int))
	}
	return m.Gangs.Live(ctx, ref)
}

func (m *memberReporter) reconcile(ctx context.Context, ref gang.Ref) error {
	r, err := m.readRecord(ctx, ref)
	if err != nil {
		return err
	}
	if !r.TakesReports() {
		return nil // the bound event will enqueue the gang again
	}
	return m.report(ctx, r, nil)
}

// report compares the cluster with a record that was read before the call. So the cluster must know of every member
// that the record says was bound, and one that it lacks is lost. end, if it is not nil, is sent with the changes.
func (m *memberReporter) report(ctx context.Context, r gang.Record, end *gang.WorkloadEnd) error {
	r, err := m.resumeUnrecordedAttempt(ctx, r)
	if err != nil {
		return err
	}
	members := cluster.Handles(&r, m.name)
	statuses, err := m.cluster.Observe(ctx, cluster.AttemptOf(&r), members)
	if err != nil {
		return err
	}
	report := gang.Report{Attempt: r.Attempt, Changes: changesSince(&r, members, statuses), WorkloadEnd: end}
	if len(report.Changes) > 0 || end != nil {
		if err := m.send(ctx, r.Ref(), report); err != nil {
			return err
		}
	}
	return m.checkStart(ctx, &r, statuses)
}

// resumeUnrecordedAttempt brings a record from an older copy of the store up to the attempt that the
// cluster runs. Otherwise the gang would be told that the members of its old attempt are lost.
func (m *memberReporter) resumeUnrecordedAttempt(ctx context.Context, r gang.Record) (gang.Record, error) {
	recoverer, ok := m.cluster.(cluster.Recoverer)
	if !ok {
		return r, nil
	}
	resume, found := recoverer.FindUnrecordedAttempt(&r)
	if !found {
		return r, nil
	}
	return m.Gangs.Apply(ctx, r.Ref(), resume)
}

// changesSince lists the statuses that take the record's members forward. The earliest ends come first,
// so that if the list is sent in several reports, the first failure is in the first.
func changesSince(r *gang.Record, members []cluster.Handle, statuses map[int]gang.Status) []gang.Change {
	var changes []gang.Change
	for _, h := range members {
		member := &r.Members[h.Rank]
		status, known := statuses[h.Rank]
		if !known && !member.Preempted && slices.Contains(r.Bound, member.Cluster) {
			status = gang.Status{
				State:   events.MemberFailed,
				Reason:  events.ReasonMemberLost,
				Message: "it is unexpectedly missing in cluster " + member.Cluster,
				EndedAt: time.Now().UTC(),
			}
		}
		if member.AdvancedBy(status) {
			changes = append(changes, gang.Change{Rank: h.Rank, Pod: h.Pod.UID, Status: status})
		}
	}
	slices.SortStableFunc(changes, func(a, b gang.Change) int { return a.EndedAt.Compare(b.EndedAt) })
	return changes
}

// send splits a report only if it is too large for a message, since each costs a write of the record.
func (m *memberReporter) send(ctx context.Context, ref gang.Ref, report gang.Report) error {
	err := work.Reports.Send(ctx, m.Bus, ref.ID, gang.Command[gang.Report]{Gang: ref, Input: report})
	if !errors.Is(err, nats.ErrMaxPayload) || len(report.Changes) < 2 {
		return err
	}
	half := len(report.Changes) / 2
	first := gang.Report{Attempt: report.Attempt, Changes: report.Changes[:half]}
	second := gang.Report{Attempt: report.Attempt, Changes: report.Changes[half:], WorkloadEnd: report.WorkloadEnd}
	firstErr := m.send(ctx, ref, first)
	secondErr := m.send(ctx, ref, second)
	return errors.Join(firstErr, secondErr)
}
