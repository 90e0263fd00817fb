package gateway

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// find looks a gang up by its name, its id, or a member's job id.
func (g gateway) find(ctx context.Context, queue string, request query.GangRequest) (gang.Record, error) {
	asked := request.ID
	if request.Name != "" {
		ticket, err := g.intake.Ticket(ctx, intake.NameKey(queue, request.Name))
		if err != nil {
			return gang.Record{}, passing(err)
		}
		// A gang that was given no name is named after its id.
		asked, request.ID = queue+"/"+request.Name, ticket.Newest
		if ticket.Newest == "" {
			request.ID = request.Name
		}
	}
	if id, rank, ok := ids.Parse(request.ID); ok {
		r, err := g.Gangs.Get(ctx, gang.Ref{Queue: queue, ID: id})
		if err == nil && rank < r.Size || err != nil && !errors.Is(err, kv.ErrNotFound) {
			return r, passing(err)
		}
	}
	return gang.Record{}, g.noSuchGang(ctx, asked)
}

func (g gateway) noSuchGang(ctx context.Context, asked string) error {
	forgotten, err := g.Gangs.Forgotten(ctx)
	if err != nil {
		return passing(err)
	}
	if time.Since(forgotten.Through) < kv.Retention {
		return query.Errorf(query.ErrNotFound, "there is no gang %.300s; those that ended by %s have been forgotten, to make room",
			asked, forgotten.Through.UTC().Format(time.RFC3339))
	}
	return query.Errorf(query.ErrNotFound, "there is no gang %.300s; muster list shows those of the last %d days", asked, kv.Retention/(24*time.Hour))
}

func (g gateway) get(ctx context.Context, queue string, request query.GangRequest) (query.Gang, error) {
	r, err := g.find(ctx, queue, request)
	view := describe(&r)
	if err != nil || request.FromRank == nil {
		return view, err
	}
	if len(r.Members) == 0 {
		r.Members = unplaced(&r)
	}
	pager := query.NewPager[events.Member](query.PageRequest{Limit: request.Limit})
	for rank := range r.Members {
		pager.Offer(strconv.Itoa(rank), rank >= *request.FromRank, func() events.Member { return r.Describe(rank) })
	}
	view.Members, view.MoreMembers = pager.Page.Items, pager.Page.Next != ""
	return view, nil
}

// unplaced stands in for the members of a gang that has no nodes.
func unplaced(r *gang.Record) (members []gang.Member) {
	status := gang.Status{State: events.MemberPending}
	if r.State.Final() {
		status.State = events.MemberStopped
	}
	for i := range r.Roles {
		members = append(members, slices.Repeat([]gang.Member{{Slot: gang.Slot{Role: i}, Status: status}}, r.Roles[i].Count)...)
	}
	return members
}

func describe(r *gang.Record) query.Gang {
	return query.Gang{
		ID: r.ID, Name: r.Name, Queue: r.Queue, JobSet: r.JobSet, Pool: r.Pool, PriorityClass: r.Class.Name, Labels: r.Labels, Workload: r.Workload,
		State: r.State, Attempt: r.Attempt, Reason: r.Reason, Message: r.Message, Size: r.Size, Min: r.Min(),
		SubmittedAt: r.SubmittedAt, StartedAt: orNull(r.StartedAt), FinishedAt: orNull(r.FinishedAt), PreemptedBy: r.PreemptedBy,
		SlurmJobID: r.SlurmJobID(),
	}
}

func orNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

func (g gateway) list(ctx context.Context, queue string, request query.ListRequest) (query.Page[query.Gang], error) {
	words, pager := strings.Fields(strings.ToLower(request.Search)), query.NewPager[query.Gang](request.PageRequest)
	if len(words) > maxSearchWords {
		return pager.Page, query.Errorf(query.ErrInvalid, "a search may have at most %d words", maxSearchWords)
	} else if id, _, _ := ids.Parse(request.After); id != request.After {
		return pager.Page, errBadCursor
	}
	err := g.index.withGangs(ctx, func(x *index) {
		rows, follows := slices.All(x.rows), func(id string) bool { return id > request.After }
		if request.NewestFirst {
			rows, follows = slices.Backward(x.rows), func(id string) bool { return request.After == "" || id < request.After }
		}
		for _, r := range rows {
			if r.in(queue) && r.matches(request, words) {
				pager.Offer(r.ID, follows(r.ID), func() query.Gang { return r.Gang })
			}
		}
	})
	return pager.Page, err
}

const maxSearchWords = 16

func (g *row) matches(request query.ListRequest, words []string) bool {
	return (len(request.States) == 0 || slices.Contains(request.States, g.State)) &&
		(request.JobSet == "" || slices.Contains(g.jobSets, request.JobSet)) &&
		(request.Pool == "" || request.Pool == g.Pool) &&
		!slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(g.text, word) })
}
