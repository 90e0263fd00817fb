package store

import (
	"context"
	"errors"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/ids"
	"github.com/muster-scheduler/muster/internal/kv"
)

// Decision is what was decided for a submission. The first one stored stands,
// so that a redelivery cannot give a second verdict.
type Decision struct {
	Verdict     events.Verdict `json:"verdict"`
	At          time.Time      `json:"at"`
	Traceparent string         `json:"traceparent,omitempty"`
	// Pieces has an entry for each piece of an accepted submission.
	Pieces []PieceDecision `json:"pieces,omitempty"`
}

// PieceDecision says which gang a piece joins.
type PieceDecision struct {
	// Gang is empty if the whole piece is a duplicate.
	Gang string `json:"gang,omitempty"`
	// Duplicates are the indexes of members that came before, and are left out.
	Duplicates []int `json:"duplicates,omitempty"`
}

// Decision returns ErrNotFound while the submission is undecided.
func (s *Store) Decision(ctx context.Context, submission string) (d Decision, err error) {
	_, err = s.intake.Get(ctx, "decision."+submission, &d)
	return d, err
}

// Decide stores d unless the submission is already decided, and returns the
// decision that stands.
func (s *Store) Decide(ctx context.Context, submission string, d Decision) (Decision, error) {
	d.At = time.Now().UTC()
	// It must outlive the claims that point to it.
	_, err := s.intake.Put(ctx, "decision."+submission, d, kv.Version{}, Retention+time.Hour)
	if errors.Is(err, ErrConflict) {
		return s.Decision(ctx, submission)
	} else if err == nil {
		s.Witness.Decided(submission, d)
	}
	return d, err
}

// AnnounceVerdict publishes a stored decision's verdict.
func (s *Store) AnnounceVerdict(ctx context.Context, submission string, d Decision) error {
	return s.bus.Announce(ctx, events.Event{
		ID: ids.Event(submission, 0), Kind: d.Verdict.Kind(), Time: d.At, Subject: submission, Traceparent: d.Traceparent, Verdict: &d.Verdict,
	})
}

// Park keeps a submission's checked pieces, or a roster, when that is too large to
// travel to assemble in a message.
func (s *Store) Park(ctx context.Context, submission string, pieces any) error {
	_, err := s.intake.Put(ctx, parkedPrefix(submission)+".pieces", pieces, kv.Version{}, 0)
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}

// Parked decodes what Park kept.
func (s *Store) Parked(ctx context.Context, submission string, pieces any) error {
	_, err := s.intake.Get(ctx, parkedPrefix(submission)+".pieces", pieces)
	return err
}

// Unpark drops what Park kept.
func (s *Store) Unpark(ctx context.Context, submission string) error {
	return s.intake.Purge(ctx, parkedPrefix(submission))
}

func parkedPrefix(submission string) string { return "parked." + submission }
