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

func (a assembler) handleRoster(ctx context.Context, m bus.Message) error {
	news, err := work.Rosters.Decode(m)
	if err != nil {
		return err
	}
	if news.Parked == "" {
		return a.applyRoster(ctx, m, news)
	}
	return a.withParked(ctx, news.Parked, &news.Roster, func() error { return a.applyRoster(ctx, m, news) })
}

// applyRoster gives a roster to its workload's live gang, or begins a gang with it.
func (a assembler) applyRoster(ctx context.Context, m bus.Message, news work.RosterMessage) error {
	roster := news.Roster
	roster.Seq = m.Seq
	adoption, newest, err := a.intake.Adoption(ctx, *roster.Spec.Workload)
	if err != nil {
		return err
	}
	if newest.Exists() {
		// An ended gang gets the roster too. Its last writer may have been
		// an earlier delivery of this message, which died with events unpublished.
		if _, err := a.Gangs.Apply(ctx, adoption.Gang, roster); err != nil {
			return err
		}
		if !newest.State.Final() {
			return nil
		}
	}
	if !roster.NeedsGang() {
		return nil
	}

	// Any replica that finds an adoption without a record finishes that adoption, so two replicas never begin two gangs.
	if unfinished := !newest.Exists() && !adoption.Expired(); unfinished {
		return a.beginGang(ctx, adoption, roster)
	}
	if sentBeforeGangEnded := news.After != adoption.Gang.ID; sentBeforeGangEnded {
		return nil
	}
	return a.adopt(ctx, m, adoption, roster)
}

// adopt replaces a workload's previous adoption with one for a new gang, and begins that gang.
// The ids are derived from the roster's message, so a redelivery gets the same ones.
func (a assembler) adopt(ctx context.Context, m bus.Message, previous intake.Adoption, roster gang.Roster) error {
	adoption := previous // The copy keeps the version for the compare-and-set.
	adoption.Submission = ids.Submission(m.Stored, m.Seq)
	adoption.Gang = gang.Ref{Queue: roster.Spec.Queue, ID: ids.Gang(adoption.Submission, 0)}
	adoption.At = m.Stored

	piece := gangs.RequestedPiece{Gang: adoption.Gang.ID, Spec: roster.Spec, Roles: roster.Roles, Pods: len(roster.Pods), Begins: true}
	rejection, err := a.intake.Admit(ctx, gangs.RoomRequest{Queue: roster.Spec.Queue, Pieces: []gangs.RequestedPiece{piece}})
	if err != nil {
		return err
	}
	if rejection != "" {
		return a.announceNoRoom(ctx, roster, previous.Gang.ID, rejection) // The observe service sends the roster again.
	}

	err = a.intake.Adopt(ctx, *roster.Spec.Workload, adoption)
	if errors.Is(err, kv.ErrConflict) {
		return bus.ErrBusy
	}
	if err != nil {
		return err
	}
	return a.beginGang(ctx, adoption, roster)
}

// announceNoRoom publishes a rejection that says why a workload has no gang. The rejection's id depends
// only on the workload and its previous gang, so it is published once for each gang that has to wait.
func (a assembler) announceNoRoom(ctx context.Context, roster gang.Roster, previousGang, rejection string) error {
	queue, workload := roster.Spec.Queue, *roster.Spec.Workload
	id := ids.Timeless(intake.WorkloadToken(workload), previousGang, string(events.ReasonStoreFull))
	_, err := a.intake.Decision(ctx, queue, id)
	if err == nil {
		return nil // The rejection has been published already.
	}
	if !errors.Is(err, kv.ErrNotFound) {
		return err
	}
	decision := intake.Decision{At: time.Now().UTC(), Verdict: events.Verdict{Queue: queue}}
	intake.RejectAsStoreFull(&decision.Verdict, fmt.Sprintf("the Pods of %s %s/%s stay Pending until there is room: %s",
		workload.Kind, workload.Namespace, workload.Name, rejection))
	return a.intake.AnnounceVerdict(ctx, id, decision)
}

// beginGang publishes the verdict of a stored adoption, and creates its gang.
func (a assembler) beginGang(ctx context.Context, adoption intake.Adoption, roster gang.Roster) error {
	// The gang's place in line is behind every submission so far, and ahead of the next.
	arrival, err := a.Bus.LastSeq(ctx, bus.Submissions)
	if err != nil {
		return err
	}
	roster.Arrival = arrival
	roster.ID = adoption.Gang.ID
	roster.Spec.Queue = adoption.Gang.Queue
	if err := a.intake.SettleName(ctx, adoption.Submission, gang.AddPiece{ID: roster.ID, Arrival: arrival, Spec: roster.Spec}); err != nil {
		return err
	}
	verdict := events.Verdict{Queue: roster.Spec.Queue, Gangs: []events.GangRef{{ID: roster.ID, Name: roster.Spec.Name}}}
	if err := a.intake.AnnounceVerdict(ctx, adoption.Submission, intake.Decision{At: adoption.At, Verdict: verdict}); err != nil {
		return err
	}
	_, err = a.Gangs.Apply(ctx, adoption.Gang, roster)
	return err
}
