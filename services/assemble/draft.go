package assemble

import (
	"cmp"
	"context"
	"errors"
	"strings"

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

// maxErrors keeps a verdict far below the maximum size of a message.
const maxErrors = 100

// draft is a decision that has not been stored yet. Preparing it changes no ticket, decision or gang.
type draft struct {
	intake.Decision
	// tickets has the tickets that the decision depends on, as they were read.
	tickets []intake.Ticket
	// fileAtFault is true if a piece was rejected for any other cause than that its gangId is in use.
	fileAtFault bool

	intake     *intake.Store
	gangs      *gangs.Store
	submission submissions.Checked
	// otherDecisions caches the decisions of the submissions that have taken tickets, by submission.
	otherDecisions map[string]intake.Decision
}

func (a assembler) newDraft(s submissions.Checked) *draft {
	return &draft{
		Decision: intake.Decision{
			Verdict:     events.Verdict{Queue: s.Queue, StreamSeq: s.Seq, Warnings: s.Warnings},
			Traceparent: s.Traceparent,
		},
		intake:         a.intake,
		gangs:          a.Gangs,
		submission:     s,
		otherDecisions: map[string]intake.Decision{},
	}
}

// prepare works the decision out. It returns [bus.ErrBusy] if another submission, or a deadline, must be handled first.
func (d *draft) prepare(ctx context.Context) error {
	if err := d.decidePieces(ctx); err != nil {
		return err
	}
	if len(d.Verdict.Errors) > 0 && !d.fileAtFault {
		d.Verdict.Reason = events.ReasonGangIDInUse
	}
	if d.Empty() {
		return nil
	}
	return d.admit(ctx)
}

// decidePieces decides each piece, unless the submission repeats a CloudEvent that has been accepted.
func (d *draft) decidePieces(ctx context.Context) error {
	s := d.submission
	d.Verdict.Duplicate = true // The first piece with a new member resets this.
	if s.EventID != "" {
		ticket, holder, err := d.readTicket(ctx, intake.EventKey(s.Queue, s.Source, s.EventID))
		if err != nil {
			return err
		}
		if holder != nil {
			d.Verdict.Gangs = holder.Verdict.Gangs
			return nil
		}
		d.tickets = append(d.tickets, ticket)
	}
	for i, piece := range s.Pieces {
		if err := d.decidePiece(ctx, piece, ids.Gang(s.ID, i)); err != nil {
			return err
		}
	}
	return nil
}

// readTicket reads a ticket. If another submission has taken the ticket and was accepted, holder
// is that submission's decision. If that submission is still undecided, the error is [bus.ErrBusy].
func (d *draft) readTicket(ctx context.Context, key intake.TicketKey) (_ intake.Ticket, holder *intake.Decision, _ error) {
	ticket, err := d.intake.Ticket(ctx, key)
	if err != nil {
		return ticket, nil, err
	}
	if ticket.Submission == "" || ticket.Submission == d.submission.ID {
		return ticket, nil, nil
	}
	other, known := d.otherDecisions[ticket.Submission]
	if !known {
		other, err = d.intake.Decision(ctx, d.submission.Queue, ticket.Submission)
		if errors.Is(err, kv.ErrNotFound) {
			return ticket, nil, bus.ErrBusy
		}
		if err != nil {
			return ticket, nil, err
		}
		d.otherDecisions[ticket.Submission] = other
	}
	if other.Empty() {
		return ticket, nil, nil
	}
	return ticket, &other, nil
}

// decidePiece adds one piece to the decision. If the piece begins a gang, the gang gets the id newGang.
func (d *draft) decidePiece(ctx context.Context, piece model.Piece, newGang string) error {
	clients, err := d.readClientIDs(ctx, piece)
	if err != nil {
		return err
	}
	newMembers := model.CountMembers(piece.Roles) - len(clients.duplicates)
	repeatsWholeGang := len(clients.duplicates) > 0 && !piece.Spec.MultiPiece
	if newMembers == 0 || repeatsWholeGang {
		d.Pieces = append(d.Pieces, intake.PieceDecision{})
		d.Verdict.Gangs = append(d.Verdict.Gangs, clients.earlierGang)
		return nil
	}

	id := newGang
	if piece.Spec.MultiPiece {
		existing, err := d.gangToJoin(ctx, piece, newMembers)
		if err != nil {
			return err
		}
		id = cmp.Or(existing, newGang)
	}
	for _, ticket := range clients.freeTickets {
		ticket.Gang = id
		d.tickets = append(d.tickets, ticket)
	}
	d.Pieces = append(d.Pieces, intake.PieceDecision{Gang: id, Duplicates: clients.duplicates})
	d.Verdict.Gangs = append(d.Verdict.Gangs, events.GangRef{ID: id, Name: gangName(piece, id)})
	d.Verdict.Duplicate = false
	return nil
}

// clientIDs is the state of the clientIds of one piece's members.
type clientIDs struct {
	// freeTickets has the tickets of the clientIds that are new.
	freeTickets []intake.Ticket
	// duplicates has the indexes of the members whose clientIds have been accepted before.
	duplicates []int
	// earlierGang is the gang that the last of those members was accepted into.
	earlierGang events.GangRef
}

func (d *draft) readClientIDs(ctx context.Context, piece model.Piece) (clientIDs, error) {
	var clients clientIDs
	for member, clientID := range piece.ClientIDs {
		if clientID == "" {
			continue
		}
		ticket, holder, err := d.readTicket(ctx, intake.ClientKey(d.submission.Queue, clientID))
		if err != nil {
			return clientIDs{}, err
		}
		if holder == nil {
			clients.freeTickets = append(clients.freeTickets, ticket)
			continue
		}
		clients.duplicates = append(clients.duplicates, member)
		for _, accepted := range holder.Verdict.Gangs {
			if accepted.ID == ticket.Gang {
				clients.earlierGang = accepted
				break
			}
		}
	}
	return clients, nil
}

// gangToJoin returns the id of the live gang with the piece's name, or "" if there is none.
// It adds errors to the verdict if that many new members cannot join that gang.
func (d *draft) gangToJoin(ctx context.Context, piece model.Piece, newMembers int) (string, error) {
	ticket, holder, err := d.readTicket(ctx, intake.NameKey(piece.Spec.Queue, piece.Spec.Name))
	if err != nil {
		return "", err
	}
	if holder != nil {
		return "", bus.ErrBusy // The gang's members cannot be counted until the holder's piece has joined.
	}
	d.tickets = append(d.tickets, ticket)
	if ticket.Gang == "" {
		return "", nil
	}
	record, err := d.gangs.Live(ctx, gang.Ref{Queue: piece.Spec.Queue, ID: ticket.Gang})
	if err != nil {
		return "", err
	}
	if !record.Exists() || record.State.Final() {
		return "", nil
	}

	isLate := record.State == events.StateWaiting && d.submission.Stored.After(record.Deadline)
	if isLate {
		// Either the deadline fails the gang, and this piece then begins the next gang
		// with the name, or an earlier piece that is still on its way completes the gang.
		return "", bus.ErrBusy
	}
	if problem := record.CheckPiece(piece.Spec, newMembers); problem != nil {
		d.addErrors(piece, problem)
		if !onlyOccupiesName(&record, piece) {
			d.fileAtFault = true
		}
	}
	return record.ID, nil
}

// onlyOccupiesName reports whether a live gang turns a piece away only because it is complete and has not ended.
// Whether a complete gang is still in line or has started is a matter of timing, so both cases are treated alike.
func onlyOccupiesName(record *gang.Record, piece model.Piece) bool {
	switch record.State {
	case events.StateWaiting:
		return false
	case events.StateQueued:
		return record.CheckAgrees(piece.Spec) == nil
	default:
		return true
	}
}

// addErrors adds an error to the verdict for each line of the problem.
func (d *draft) addErrors(piece model.Piece, problem error) {
	if len(d.Verdict.Errors) >= maxErrors {
		return
	}
	for message := range strings.SplitSeq(problem.Error(), "\n") {
		d.Verdict.Errors = append(d.Verdict.Errors, events.Fault{Path: piece.Path, Line: piece.Line, Message: message})
	}
}

// admit turns the draft into a rejection if the store has no room for the submission.
func (d *draft) admit(ctx context.Context) error {
	s := d.submission
	request := gangs.RoomRequest{Queue: s.Queue, Tickets: len(d.tickets)}
	for i, decided := range d.Pieces {
		if decided.Gang == "" {
			continue
		}
		request.Pieces = append(request.Pieces, gangs.RequestedPiece{
			Gang:   decided.Gang,
			Spec:   s.Pieces[i].Spec,
			Roles:  s.Pieces[i].Roles,
			Begins: beginsGang(s, i, decided),
		})
	}
	rejection, err := d.intake.Admit(ctx, request)
	if rejection != "" {
		intake.RejectAsStoreFull(&d.Verdict, rejection)
	}
	return err
}
