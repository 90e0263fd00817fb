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

// adoptionGrace is how long an adoption may exist before its gang's record is written.
const adoptionGrace = time.Minute

// trim removes the oldest decisions, tickets and adoptions of the queues that have the most history.
// So one queue's history never makes a smaller queue's duplicates run twice. Nothing that a live gang needs is removed.
func (s *Store) trim(ctx context.Context, usage bus.Usage, excess int64) error {
	through, err := s.bucket.Revision(ctx)
	if err != nil {
		return err
	}
	live, err := s.gangs.LiveGangs(ctx)
	if err != nil {
		return err
	}
	h := history{bucket: s.bucket, through: through, live: live, backlog: submissions.NewBacklog(s.bus)}
	byQueue, total, err := h.measure(ctx)
	if err != nil {
		return err
	}
	// A client retries soon after its first try, so the newest history stays, whatever else fills the bucket.
	alwaysKept := usage.Target / 20
	return h.removeOldest(ctx, bus.FairExcess(byQueue, min(excess, total-alwaysKept)))
}

// history is the part of the intake bucket that may be removed, up to a revision.
type history struct {
	bucket  *kv.Bucket
	through uint64
	live    map[gang.Ref]bool
	backlog submissions.Backlog
}

// measure returns the bytes of history, for each queue and in total.
func (h history) measure(ctx context.Context) (byQueue map[string]int64, total int64, _ error) {
	byQueue = map[string]int64{}
	err := h.walk(ctx, func(queue string, entries []kv.Entry) error {
		for _, e := range entries {
			byQueue[queue] += e.Bytes
			total += e.Bytes
		}
		return nil
	})
	return byQueue, total, err
}

// removeOldest removes the given number of bytes from each queue's history.
func (h history) removeOldest(ctx context.Context, toRemove map[string]int64) error {
	return h.walk(ctx, func(queue string, entries []kv.Entry) error {
		if len(toRemove) == 0 {
			return bus.ErrStop
		}
		if toRemove[queue] == 0 {
			return nil
		}
		for _, e := range entries {
			if err := h.bucket.Remove(ctx, e); err != nil {
				return err
			}
			toRemove[queue] -= e.Bytes
		}
		if toRemove[queue] <= 0 {
			delete(toRemove, queue)
		}
		return nil
	})
}

// walk visits the history, oldest first, in groups of entries that must be removed together and in the given order.
func (h history) walk(ctx context.Context, visit func(queue string, entries []kv.Entry) error) error {
	w := historyWalk{history: h, ticketsBySubmission: map[string][]historyItem{}, hasNewerTickets: map[string]bool{}}
	return h.bucket.Walk(ctx, bus.Walk{Filter: ">", Through: h.through}, func(e kv.Entry) error {
		item, err := h.readItem(ctx, e)
		if errors.Is(err, bus.ErrNewerFormat) {
			w.noteNewerFormat(item)
			return nil
		}
		if errors.Is(err, kv.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		if !events.ValidName(item.queue) {
			return nil
		}
		entries, err := w.removableAt(ctx, item)
		if err != nil || len(entries) == 0 {
			return err
		}
		return visit(item.queue, entries)
	})
}

// historyItem is a decision, a ticket or an adoption.
type historyItem struct {
	kv.Entry
	// kind is the first token of the key.
	kind string
	// queue is empty for an entry of any other kind, which is never history.
	queue string
	// submission is the submission that a decision is for, or that has taken a ticket.
	submission string
	// gangs has the ids of the gangs that the item names.
	gangs []string
}

func (i historyItem) isIDTicket() bool {
	return i.kind == eventTicketKind || i.kind == clientTicketKind
}

// readItem decodes an entry. Even with an error, the item has its kind, and a ticket has its queue.
func (h history) readItem(ctx context.Context, e kv.Entry) (historyItem, error) {
	kind, rest, _ := strings.Cut(e.Key, ".")
	item := historyItem{Entry: e, kind: kind}
	item.Body = nil // A walk keeps many items.
	var err error
	switch kind {
	case decisionKind:
		var decision Decision
		err = h.bucket.Decode(ctx, e, &decision)
		item.queue = decision.Verdict.Queue
		item.submission = rest
		for _, accepted := range decision.Verdict.Gangs {
			item.gangs = append(item.gangs, accepted.ID)
		}
	case eventTicketKind, clientTicketKind, nameTicketKind:
		var ticket Ticket
		err = h.bucket.Decode(ctx, e, &ticket)
		item.queue = TicketKey(e.Key).queue()
		item.submission = ticket.Submission
		item.gangs = []string{ticket.Gang, ticket.Newest}
	case adoptionKind:
		var adoption Adoption
		err = h.bucket.Decode(ctx, e, &adoption)
		item.queue = adoption.Gang.Queue
		item.gangs = []string{adoption.Gang.ID}
	}
	return item, err
}

func (h history) namesLiveGang(item historyItem) bool {
	return slices.ContainsFunc(item.gangs, func(id string) bool { return h.live[gang.Ref{Queue: item.queue, ID: id}] })
}

// historyWalk is the state of one walk. It relies on a submission's tickets being written before its decision.
//
// A taken ticket whose decision is missing looks like that of an undecided submission, and blocks every
// submission that needs the ticket. So a decision is removed only together with all of its tickets, and after them.
type historyWalk struct {
	history
	// ticketsBySubmission has the tickets on ids whose decision the walk has not reached yet.
	ticketsBySubmission map[string][]historyItem
	// hasNewerTickets has the queues with a ticket in a newer format, which may belong to any later decision.
	hasNewerTickets map[string]bool
}

func (w historyWalk) noteNewerFormat(item historyItem) {
	if item.isIDTicket() {
		w.hasNewerTickets[item.queue] = true
	}
}

// removableAt returns the entries that may be removed once the walk has reached the item.
func (w historyWalk) removableAt(ctx context.Context, item historyItem) ([]kv.Entry, error) {
	if item.kind == decisionKind {
		return w.removableWithDecision(ctx, item)
	}
	taken := item.submission != ""
	if item.isIDTicket() && taken {
		w.ticketsBySubmission[item.submission] = append(w.ticketsBySubmission[item.submission], item)
		return nil, nil
	}
	awaitsRecord := item.kind == adoptionKind && time.Since(item.Stored) < adoptionGrace
	if taken || awaitsRecord || w.namesLiveGang(item) {
		return nil, nil
	}
	return []kv.Entry{item.Entry}, nil
}

// removableWithDecision returns what may be removed of a decision and its tickets. While one of
// the submission's gangs is live, that is only the tickets on the clientIds of its ended gangs.
func (w historyWalk) removableWithDecision(ctx context.Context, decision historyItem) ([]kv.Entry, error) {
	tickets := w.ticketsBySubmission[decision.submission]
	delete(w.ticketsBySubmission, decision.submission)
	mayBeRedelivered, err := w.backlog.MayInclude(ctx, decision.queue, decision.submission)
	if err != nil {
		return nil, err
	}
	if mayBeRedelivered || w.hasNewerTickets[decision.queue] {
		return nil, nil
	}

	hasLiveGang := w.namesLiveGang(decision)
	var entries []kv.Entry
	for _, ticket := range tickets {
		isOfEndedGang := ticket.kind == clientTicketKind && !w.namesLiveGang(ticket)
		if isOfEndedGang || !hasLiveGang {
			entries = append(entries, ticket.Entry)
		}
	}
	if hasLiveGang {
		return entries, nil
	}
	return append(entries, decision.Entry), nil
}
