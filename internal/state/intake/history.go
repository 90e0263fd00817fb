package intake

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/submissions"
)

// trimIntake has the queues with the most history forget their oldest submissions, names and adoptions.
// So one queue's history never makes a smaller one's duplicates run twice. Nothing of a live gang is history.
func (s *Store) trimIntake(ctx context.Context, usage bus.Usage, excess int64) error {
	through, err := s.bucket.Revision(ctx)
	if err != nil {
		return err
	}
	live, err := s.gangs.LiveGangs(ctx)
	if err != nil {
		return err
	}
	history := intakeHistory{Store: s, through: through, live: live, backlog: submissions.NewBacklog(s.bus)}
	held, total := map[string]int64{}, int64(0)
	if err := history.walk(ctx, func(queue string, entries []kv.Entry) error {
		for _, e := range entries {
			held[queue] += e.Bytes
			total += e.Bytes
		}
		return nil
	}); err != nil {
		return err
	}
	// A client's retry follows soon, so the newest history stays whatever else fills the bucket.
	cuts := bus.FairExcess(held, min(excess, total-usage.Target/20))
	return history.walk(ctx, func(queue string, entries []kv.Entry) error {
		if len(cuts) == 0 {
			return bus.ErrStop
		}
		if cuts[queue] == 0 {
			return nil
		}
		for _, e := range entries {
			if err := s.bucket.Remove(ctx, e); err != nil {
				return err
			}
			cuts[queue] -= e.Bytes
		}
		if cuts[queue] <= 0 {
			delete(cuts, queue)
		}
		return nil
	})
}

// intakeHistory is what the intake bucket could do without, up to a revision.
type intakeHistory struct {
	*Store
	through uint64
	live    map[gang.Ref]bool
	backlog submissions.Backlog
}

// adoptionGrace is how long an adoption may be on its way to having a record.
const adoptionGrace = time.Minute

// walk visits, oldest first, each set of entries that must be removed together, and in that order.
func (h intakeHistory) walk(ctx context.Context, visit func(queue string, entries []kv.Entry) error) error {
	tickets := map[string][]intakeItem{} // by submission, until its decision comes
	return h.walkIntake(ctx, h.through, func(item intakeItem) error {
		needed := h.namesLiveGang(item)
		switch item.kind {
		case "name":
			needed = needed || item.submission != ""
		case "adoption":
			needed = needed || time.Since(item.Stored) < adoptionGrace
		case "event", "client":
			if item.submission != "" {
				tickets[item.submission] = append(tickets[item.submission], item)
				return nil
			}
		case "decision":
			entries, err := h.ofSubmission(ctx, item, tickets[item.submission])
			delete(tickets, item.submission)
			if err != nil || len(entries) == 0 {
				return err
			}
			return visit(item.queue, entries)
		}
		if needed {
			return nil
		}
		return visit(item.queue, []kv.Entry{item.Entry})
	})
}

func (h intakeHistory) namesLiveGang(item intakeItem) bool {
	return slices.ContainsFunc(item.gangs, func(id string) bool { return h.live[gang.Ref{Queue: item.queue, ID: id}] })
}

// ofSubmission is what may go of a decision and its tickets. While one of its gangs is
// live, that is only the clientIds of those that have ended.
func (h intakeHistory) ofSubmission(ctx context.Context, decision intakeItem, tickets []intakeItem) (entries []kv.Entry, err error) {
	mayReturn, err := h.backlog.MayInclude(ctx, decision.queue, decision.submission)
	if mayReturn || err != nil {
		return nil, err
	}
	live := h.namesLiveGang(decision)
	for _, ticket := range tickets {
		if !live || ticket.kind == "client" && !h.namesLiveGang(ticket) {
			entries = append(entries, ticket.Entry)
		}
	}
	if live {
		return entries, nil
	}
	// A ticket whose decision is missing reads as undecided, so the tickets go first.
	return append(entries, decision.Entry), nil
}

// intakeItem is a decision, a ticket or an adoption.
type intakeItem struct {
	kv.Entry
	kind, queue string
	// submission is the one that it decides, or that holds it.
	submission string
	// gangs are the ids that it names.
	gangs []string
}

func (s *Store) walkIntake(ctx context.Context, through uint64, visit func(intakeItem) error) error {
	return s.bucket.Walk(ctx, bus.Walk{Filter: ">", Through: through}, func(e kv.Entry) error {
		item, err := s.readIntake(ctx, e)
		switch {
		case errors.Is(err, kv.ErrNotFound), errors.Is(err, bus.ErrNewerFormat):
			return nil
		case err != nil, !events.ValidName(item.queue):
			return err
		}
		return visit(item)
	})
}

// readIntake leaves the queue empty for what is not history.
func (s *Store) readIntake(ctx context.Context, e kv.Entry) (intakeItem, error) {
	kind, rest, _ := strings.Cut(e.Key, ".")
	item := intakeItem{Entry: e, kind: kind}
	var err error
	switch kind {
	case "decision":
		var d Decision
		err = s.bucket.Decode(ctx, e, &d)
		item.queue, item.submission = d.Verdict.Queue, rest
		for _, g := range d.Verdict.Gangs {
			item.gangs = append(item.gangs, g.ID)
		}
	case "event", "client", "name":
		var t Ticket
		err = s.bucket.Decode(ctx, e, &t)
		item.queue, _, _ = strings.Cut(rest, ".")
		item.submission, item.gangs = t.Submission, []string{t.Gang, t.Newest}
	case "adoption":
		var a Adoption
		err = s.bucket.Decode(ctx, e, &a)
		item.queue, item.gangs = a.Gang.Queue, []string{a.Gang.ID}
	}
	item.Body = nil
	return item, err
}
