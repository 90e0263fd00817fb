package gateway

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// getGang returns one gang, with a page of its members if the request asks for them.
func (g gateway) getGang(ctx context.Context, queue string, request query.GangRequest) (query.Gang, error) {
	record, err := g.findGang(ctx, queue, request)
	if err != nil {
		return query.Gang{}, err
	}
	view := describeGang(&record)
	if request.FromRank == nil {
		return view, nil
	}
	if len(record.Members) == 0 {
		record.Members = unplacedMembers(&record)
	}
	pager := query.NewPager[events.Member](query.PageRequest{Limit: request.Limit})
	for rank := range record.Members {
		wanted := rank >= *request.FromRank
		pager.Offer(strconv.Itoa(rank), wanted, func() events.Member { return record.Describe(rank) })
	}
	view.Members = pager.Page.Items
	view.MoreMembers = pager.Page.Next != ""
	return view, nil
}

// findGang looks a gang up by its name, its id, or a member's job id.
func (g gateway) findGang(ctx context.Context, queue string, request query.GangRequest) (gang.Record, error) {
	if request.Name == "" {
		return g.findGangByID(ctx, queue, request.ID, request.ID)
	}
	ticket, err := g.intakeStore.Ticket(ctx, intake.NameKey(queue, request.Name))
	if err != nil {
		return gang.Record{}, unavailable(err)
	}
	// A gang that was given no name has no ticket for one, and is named after its id.
	id := cmp.Or(ticket.Newest, request.Name)
	return g.findGangByID(ctx, queue, id, queue+"/"+request.Name)
}

// findGangByID takes a gang's id or a member's job id. If there is no such gang, the error calls it askedAs.
func (g gateway) findGangByID(ctx context.Context, queue, id, askedAs string) (gang.Record, error) {
	gangID, rank, valid := ids.Parse(id)
	if !valid {
		return gang.Record{}, g.notFoundError(ctx, askedAs)
	}
	record, err := g.Gangs.Get(ctx, gang.Ref{Queue: queue, ID: gangID})
	switch {
	case errors.Is(err, kv.ErrNotFound):
		return gang.Record{}, g.notFoundError(ctx, askedAs)
	case err != nil:
		return gang.Record{}, unavailable(err)
	case rank >= record.Size:
		return gang.Record{}, g.notFoundError(ctx, askedAs)
	}
	return record, nil
}

// notFoundError says that there is no such gang, and how far back finished gangs are kept.
func (g gateway) notFoundError(ctx context.Context, askedAs string) error {
	forgotten, err := g.Gangs.Forgotten(ctx)
	if err != nil {
		return unavailable(err)
	}
	if time.Since(forgotten.Through) < kv.Retention {
		return query.Errorf(query.ErrNotFound, "there is no gang %.300s; those that ended by %s have been forgotten, to make room",
			askedAs, forgotten.Through.UTC().Format(time.RFC3339))
	}
	return query.Errorf(query.ErrNotFound, "there is no gang %.300s; muster list shows those of the last %d days",
		askedAs, kv.Retention/(24*time.Hour))
}

// unplacedMembers makes up the members of a gang that has no nodes, since its record lists none.
func unplacedMembers(record *gang.Record) []gang.Member {
	status := gang.Status{State: events.MemberPending}
	if record.State.Final() {
		status.State = events.MemberStopped
	}
	var members []gang.Member
	for role := range record.Roles {
		for range record.Roles[role].Count {
			members = append(members, gang.Member{Slot: gang.Slot{Role: role}, Status: status})
		}
	}
	return members
}

// describeGang returns the gang as clients see it, without its members.
func describeGang(record *gang.Record) query.Gang {
	return query.Gang{
		ID:            record.ID,
		Name:          record.Name,
		Queue:         record.Queue,
		JobSet:        record.JobSet,
		Submitter:     record.Submitter,
		Pool:          record.Pool,
		PriorityClass: record.Class.Name,
		Labels:        record.Labels,
		Workload:      record.Workload,
		State:         record.State,
		Attempt:       record.Attempt,
		Reason:        record.Reason,
		Message:       record.Message,
		Size:          record.Size,
		Min:           record.Min(),
		SubmittedAt:   record.SubmittedAt,
		StartedAt:     nilIfZero(record.StartedAt),
		FinishedAt:    nilIfZero(record.FinishedAt),
		SlurmJobID:    record.SlurmJobID(),
		PreemptedBy:   record.PreemptedBy,
	}
}
