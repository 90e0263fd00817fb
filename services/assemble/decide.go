package assemble

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/submissions"
)

// decide returns the submission's decision, and makes it first if no delivery has.
func (a assembler) decide(ctx context.Context, submission submissions.Checked) (intake.Decision, error) {
	d := a.newDraft(submission)
	decision, err := d.prepareAndCommit(ctx)
	if err != nil {
		return intake.Decision{}, err
	}
	if decision.Empty() {
		return decision, d.releaseTickets(ctx)
	}
	return decision, nil
}

func (d *draft) prepareAndCommit(ctx context.Context) (intake.Decision, error) {
	prepareErr := d.prepare(ctx)
	if prepareErr == nil {
		return d.commit(ctx)
	}
	// The error does not matter if an earlier delivery has stored a decision.
	earlier, err := d.storedDecision(ctx)
	if errors.Is(err, kv.ErrNotFound) {
		return intake.Decision{}, prepareErr
	}
	return earlier, err
}

func (d *draft) storedDecision(ctx context.Context) (intake.Decision, error) {
	return d.intake.Decision(ctx, d.submission.Queue, d.submission.ID)
}

// commit takes the draft's tickets and stores its decision, unless the submission has a decision already.
// It returns the decision that stands.
func (d *draft) commit(ctx context.Context) (intake.Decision, error) {
	// The tickets were read before this check. So if another delivery finishes after it, the tickets have
	// changed and taking them fails. With no tickets the check is not needed, since Decide makes its own.
	if len(d.tickets) > 0 {
		earlier, err := d.storedDecision(ctx)
		if !errors.Is(err, kv.ErrNotFound) {
			return earlier, err
		}
	}

	if d.Verdict.Kind() == events.Rejected {
		d.Pieces = nil
		d.Verdict.Gangs = nil
		d.Verdict.Duplicate = false
		if err := d.checkTicketsUnchanged(ctx); err != nil {
			return intake.Decision{}, err
		}
	}
	if !d.Empty() {
		if err := d.takeTickets(ctx); err != nil {
			return intake.Decision{}, err
		}
	}
	return d.intake.Decide(ctx, d.submission.ID, d.Decision)
}

// takeTickets returns [bus.ErrBusy] if a ticket has changed since it was read.
func (d *draft) takeTickets(ctx context.Context) error {
	// Every submission takes its tickets in the same order, so two submissions never wait for each other.
	slices.SortFunc(d.tickets, func(a, b intake.Ticket) int { return cmp.Compare(a.Key, b.Key) })
	for _, ticket := range d.tickets {
		ticket.Submission = d.submission.ID
		err := d.intake.PutTicket(ctx, ticket)
		if errors.Is(err, kv.ErrConflict) {
			return bus.ErrBusy
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkTicketsUnchanged returns [bus.ErrBusy] if a ticket has changed since it was read.
//
// The gang that causes a rejection may have been created meanwhile by a copy of this very submission. Then the
// verdict must be "duplicate" instead. A rejection takes no tickets, so no compare-and-set would reveal that.
func (d *draft) checkTicketsUnchanged(ctx context.Context) error {
	for _, ticket := range d.tickets {
		current, err := d.intake.Ticket(ctx, ticket.Key)
		if err != nil {
			return err
		}
		if !current.SameVersion(ticket) {
			return bus.ErrBusy
		}
	}
	return nil
}

// releaseTickets releases the tickets that an interrupted delivery of the submission took.
// An empty decision does not stay in the bucket, so no ticket may refer to it.
func (d *draft) releaseTickets(ctx context.Context) error {
	for _, ticket := range d.tickets {
		if ticket.Submission != d.submission.ID {
			continue
		}
		ticket.Submission = ""
		err := d.intake.PutTicket(ctx, ticket)
		if kv.IgnoreConflict(err) != nil {
			return err
		}
	}
	return nil
}
