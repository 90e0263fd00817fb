package assemble

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

func (a assembler) adopt(ctx context.Context, m bus.Message) error {
	news, err := work.Rosters.Decode(m)
	if err != nil {
		return err
	}
	if news.Parked == "" {
		return a.follow(ctx, m, news)
	}
	return a.withParked(ctx, news.Parked, &news.Roster, func() error { return a.follow(ctx, m, news) })
}

// follow gives a roster to its workload's live gang, or begins one with it.
func (a assembler) follow(ctx context.Context, m bus.Message, news work.RosterNews) error {
	roster, w := news.Roster, *news.Roster.Spec.Workload
	roster.Seq = m.Seq
	adoption, last, err := a.intake.Adoption(ctx, w)
	if err != nil {
		return err
	}
	if last.State != "" {
		// An ended gang is given it too, since its last writer may have been this
		// message's first delivery, and died with events unpublished.
		if _, err := a.Gangs.Apply(ctx, adoption.Gang, roster); err != nil || !last.State.Final() {
			return err
		}
	}
	if !roster.NeedsGang() {
		return nil
	}
	// Whoever finds an adoption with no record finishes it, so that two replicas never begin two gangs.
	if unfinished := last.State == "" && !adoption.Expired(); !unfinished {
		if news.After != adoption.Gang.ID {
			return nil
		}
		adoption.Submission, adoption.At = ids.Submission(m.Stored, m.Seq), m.Stored
		adoption.Gang = gang.Ref{Queue: roster.Spec.Queue, ID: ids.Gang(adoption.Submission, 0)}
		refusal, err := a.intake.Admit(ctx, gangs.Application{Queue: roster.Spec.Queue, Pieces: []gangs.AppliedPiece{
			{Gang: adoption.Gang.ID, Spec: roster.Spec, Roles: roster.Roles, Pods: len(roster.Pods), Begins: true},
		}})
		if err != nil {
			return err
		}
		if refusal != "" {
			return a.refuse(ctx, news, refusal) // observe sends the roster again
		}
		if err := a.intake.Adopt(ctx, w, adoption); errors.Is(err, kv.ErrConflict) {
			return bus.ErrBusy
		} else if err != nil {
			return err
		}
	}
	return a.begin(ctx, adoption, roster)
}

// refuse says why a workload has no gang, once for each gang that it has to wait for.
func (a assembler) refuse(ctx context.Context, news work.RosterNews, reason string) error {
	spec := news.Roster.Spec
	id := ids.Timeless(intake.WorkloadToken(*spec.Workload), news.After, string(events.ReasonStoreFull))
	if _, err := a.intake.Decision(ctx, spec.Queue, id); !errors.Is(err, kv.ErrNotFound) {
		return err
	}
	d := intake.Decision{At: time.Now().UTC(), Verdict: events.Verdict{Queue: spec.Queue}}
	intake.Refuse(&d.Verdict, fmt.Sprintf("the Pods of %s %s/%s stay Pending until there is room: %s", spec.Workload.Kind, spec.Workload.Namespace, spec.Workload.Name, reason))
	return a.intake.AnnounceVerdict(ctx, id, d)
}

func (a assembler) begin(ctx context.Context, adoption intake.Adoption, roster gang.Roster) (err error) {
	roster.ID, roster.Spec.Queue = adoption.Gang.ID, adoption.Gang.Queue
	// Its place in line is behind every submission so far, and ahead of the next.
	roster.Arrival, err = a.Bus.LastSeq(ctx, bus.Submissions)
	if err != nil {
		return err
	}
	if err := a.intake.SettleName(ctx, adoption.Submission, gang.AddPiece{ID: roster.ID, Arrival: roster.Arrival, Spec: roster.Spec}); err != nil {
		return err
	}
	if err := a.intake.AnnounceVerdict(ctx, adoption.Submission, intake.Decision{At: adoption.At, Verdict: events.Verdict{
		Queue: roster.Spec.Queue, Gangs: []events.GangRef{{ID: roster.ID, Name: roster.Spec.Name}},
	}}); err != nil {
		return err
	}
	_, err = a.Gangs.Apply(ctx, adoption.Gang, roster)
	return err
}
