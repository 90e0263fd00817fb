package assemble

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/submissions"
)

// maxErrors keeps a verdict far below the size of one message.
const maxErrors = 100

// decide returns the submission's decision, making it if nobody has.
func (a assembler) decide(ctx context.Context, s submissions.Checked) (intake.Decision, error) {
	d := draft{intake: a.intake, gangs: a.Gangs, submission: s, waitUntil: s.Stored.Add(a.patience), others: map[string]intake.Decision{}}
	d.Verdict = events.Verdict{Queue: s.Queue, StreamSeq: s.Seq, Warnings: s.Warnings}
	d.Traceparent = s.Traceparent
	drafted := d.write(ctx)
	if drafted == nil && !d.Verdict.Duplicate && len(d.Verdict.Errors) == 0 {
		drafted = d.admit(ctx)
	}
	decision, err := d.commit(ctx, drafted)
	if err == nil && decision.Empty() {
		err = d.release(ctx)
	}
	return decision, err
}

// commit stores the draft unless there is a decision already, or drafting met an error.
func (d *draft) commit(ctx context.Context, drafted error) (intake.Decision, error) {
	s, tickets := d.submission, d.tickets
	// This read follows those of the tickets. So if another delivery finishes
	// after it, the tickets have changed and taking them fails.
	// With no ticket to take, storing the draft finds any other decision as well.
	if len(tickets) > 0 || drafted != nil {
		if decision, err := d.intake.Decision(ctx, s.Queue, s.ID); !errors.Is(err, kv.ErrNotFound) {
			return decision, err
		} else if drafted != nil {
			return decision, drafted
		}
	}

	if d.Verdict.Kind() == events.Rejected {
		d.Verdict.Gangs, d.Verdict.Duplicate, d.Pieces = nil, false, nil
		if err := d.confirm(ctx); err != nil {
			return intake.Decision{}, err
		}
	}
	if d.Empty() {
		tickets = nil
	}
	// Everybody takes tickets in one order, so two files never wait for each other.
	slices.SortFunc(tickets, func(a, b intake.Ticket) int { return cmp.Compare(a.Key, b.Key) })
	for _, ticket := range tickets {
		ticket.Submission = s.ID
		if err := d.intake.Take(ctx, ticket); errors.Is(err, kv.ErrConflict) {
			return intake.Decision{}, bus.ErrBusy
		} else if err != nil {
			return intake.Decision{}, err
		}
	}
	return d.intake.Decide(ctx, s.ID, d.Decision)
}

// confirm returns ErrBusy if a ticket has changed since it was read. A rejection takes none, so
// nothing else would show that the gang in its way is that of its own twin, accepted meanwhile.
func (d *draft) confirm(ctx context.Context) error {
	for _, ticket := range d.tickets {
		if now, err := d.intake.Ticket(ctx, ticket.Key); err != nil {
			return err
		} else if !now.Is(ticket) {
			return bus.ErrBusy
		}
	}
	return nil
}

// release frees the tickets that an interrupted delivery took, since an empty decision is not kept for them to point to.
func (d *draft) release(ctx context.Context) error {
	for _, ticket := range d.tickets {
		if ticket.Submission != d.submission.ID {
			continue
		}
		ticket.Submission = ""
		if err := d.intake.Take(ctx, ticket); err != nil && !errors.Is(err, kv.ErrConflict) {
			return err
		}
	}
	return nil
}

// draft is a decision, and the tickets that it depends on. Making it writes nothing.
type draft struct {
	intake.Decision
	tickets []intake.Ticket

	intake     *intake.Store
	gangs      *gangs.Store
	submission submissions.Checked
	waitUntil  time.Time
	others     map[string]intake.Decision
}

func (d *draft) write(ctx context.Context) error {
	s := d.submission
	d.Verdict.Duplicate = true // until a piece proves to be new
	if s.EventID != "" {
		ticket, first, err := d.ticket(ctx, intake.EventKey(s.Queue, s.Source, s.EventID))
		if err != nil {
			return err
		} else if first != nil {
			d.Verdict.Gangs = first.Verdict.Gangs
			return nil
		}
		d.tickets = append(d.tickets, ticket)
	}
	for i, piece := range s.Pieces {
		if err := d.piece(ctx, piece, ids.Gang(s.ID, i)); err != nil {
			return err
		}
	}
	return nil
}

// admit rejects the submission if the store has no room for it. A duplicate is never asked.
func (d *draft) admit(ctx context.Context) error {
	s := d.submission
	application := gangs.Application{Queue: s.Queue, Tickets: len(d.tickets)}
	for i, decided := range d.Pieces {
		if decided.Gang != "" {
			application.Pieces = append(application.Pieces, gangs.AppliedPiece{
				Gang: decided.Gang, Spec: s.Pieces[i].Spec, Roles: s.Pieces[i].Roles, Begins: decided.Gang == ids.Gang(s.ID, i),
			})
		}
	}
	refusal, err := d.intake.Admit(ctx, application)
	if refusal != "" {
		intake.Refuse(&d.Verdict, refusal)
	}
	return err
}

// ticket reads a ticket, and the decision of another submission that has it and
// was accepted. It returns ErrBusy while the one that has it is undecided.
func (d *draft) ticket(ctx context.Context, key intake.TicketKey) (intake.Ticket, *intake.Decision, error) {
	ticket, err := d.intake.Ticket(ctx, key)
	if err != nil || ticket.Submission == "" || ticket.Submission == d.submission.ID {
		return ticket, nil, err
	}
	other, known := d.others[ticket.Submission]
	if !known {
		other, err = d.intake.Decision(ctx, d.submission.Queue, ticket.Submission)
		if errors.Is(err, kv.ErrNotFound) {
			return ticket, nil, bus.ErrBusy
		} else if err != nil {
			return ticket, nil, err
		}
		d.others[ticket.Submission] = other
	}
	if other.Empty() {
		return ticket, nil, nil
	}
	return ticket, &other, nil
}

// piece decides one piece. If it begins a gang, that has the id fresh.
func (d *draft) piece(ctx context.Context, piece model.Piece, fresh string) error {
	decision := intake.PieceDecision{Gang: fresh}
	var clients []intake.Ticket
	var earlier events.GangRef
	for member, clientID := range piece.ClientIDs {
		if clientID == "" {
			continue
		}
		ticket, first, err := d.ticket(ctx, intake.ClientKey(d.submission.Queue, clientID))
		if err != nil {
			return err
		} else if first == nil {
			clients = append(clients, ticket)
			continue
		}
		decision.Duplicates = append(decision.Duplicates, member)
		if i := slices.IndexFunc(first.Verdict.Gangs, func(g events.GangRef) bool { return g.ID == ticket.Gang }); i >= 0 {
			earlier = first.Verdict.Gangs[i]
		}
	}
	members := model.CountMembers(piece.Roles) - len(decision.Duplicates)
	if members == 0 || len(decision.Duplicates) > 0 && !piece.Spec.MultiPiece {
		d.Pieces, d.Verdict.Gangs = append(d.Pieces, intake.PieceDecision{}), append(d.Verdict.Gangs, earlier)
		return nil
	}

	if piece.Spec.MultiPiece {
		open, err := d.openGang(ctx, piece, members)
		if err != nil {
			return err
		}
		decision.Gang = cmp.Or(open, fresh)
	}
	for _, ticket := range clients {
		ticket.Gang = decision.Gang
		d.tickets = append(d.tickets, ticket)
	}
	d.Pieces, d.Verdict.Duplicate = append(d.Pieces, decision), false
	d.Verdict.Gangs = append(d.Verdict.Gangs, events.GangRef{ID: decision.Gang, Name: nameOf(piece, decision.Gang)})
	return nil
}

// openGang is the id of the live gang with the piece's name, if there is one.
// It adds an error to the verdict if that many more members cannot join it.
func (d *draft) openGang(ctx context.Context, piece model.Piece, members int) (string, error) {
	ticket, joining, err := d.ticket(ctx, intake.NameKey(piece.Spec.Queue, piece.Spec.Name))
	if err != nil {
		return "", err
	} else if joining != nil {
		return "", bus.ErrBusy // its members cannot be counted until it has joined
	}
	d.tickets = append(d.tickets, ticket)
	if ticket.Gang == "" {
		return "", nil
	}
	r, err := d.gangs.Live(ctx, gang.Ref{Queue: piece.Spec.Queue, ID: ticket.Gang})
	if err != nil || r.State == "" || r.State.Final() {
		return "", err
	}
	refusal := r.CheckPiece(piece.Spec, members)
	if r.State == events.StateWaiting && d.submission.Stored.After(r.Deadline) {
		if time.Now().Before(d.waitUntil) {
			return "", bus.ErrBusy // it is too late for this gang, and begins the next
		}
		refusal = fmt.Errorf("gang %s had passed its assemblyTimeout when this was submitted, and has not ended yet; "+
			"submit again once it has, or use a new gangId", r.Name)
	}
	if refusal != nil && len(d.Verdict.Errors) < maxErrors {
		for message := range strings.SplitSeq(refusal.Error(), "\n") {
			d.Verdict.Errors = append(d.Verdict.Errors, events.Fault{Path: piece.Path, Line: piece.Line, Message: message})
		}
	}
	return r.ID, nil
}
