package intake

import (
	"context"
	"errors"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/state/kv"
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

// Empty reports whether the submission adds nothing, being rejected or a duplicate. It holds no ticket.
func (d Decision) Empty() bool { return d.Verdict.Kind() == events.Rejected || d.Verdict.Duplicate }

// PieceDecision says which gang a piece joins.
type PieceDecision struct {
	// Gang is empty if the whole piece is a duplicate.
	Gang string `json:"gang,omitempty"`
	// Duplicates are the indexes of members that came before, and are left out.
	Duplicates []int `json:"duplicates,omitempty"`
}

func decisionKey(submission string) string { return "decision." + submission }

// Decision returns ErrNotFound while the submission is undecided.
func (s *Store) Decision(ctx context.Context, queue, submission string) (d Decision, err error) {
	_, err = s.bucket.Get(ctx, decisionKey(submission), &d)
	if err != nil && !errors.Is(err, kv.ErrNotFound) {
		return d, err
	}
	if announced, found, readErr := s.announcedEmpty(ctx, queue, submission); found || readErr != nil {
		return announced, readErr
	}
	return d, err
}

// announcedEmpty reads an empty decision from its verdict, which overrides the bucket.
//
// If those stayed in the bucket, refusing work for want of room would use up the
// rest of it. So one leaves once it is announced, and the event stands in for it. A late
// delivery can then store another decision, so this is read after the bucket, never before.
func (s *Store) announcedEmpty(ctx context.Context, queue, submission string) (Decision, bool, error) {
	m, found, err := s.bus.Oldest(ctx, events.Stream, events.Subject(queue, submission, ""))
	if err != nil || !found {
		return Decision{}, false, err
	}
	e, err := events.Decode(m.Body)
	if err != nil || e.Verdict == nil {
		return Decision{}, false, err
	}
	d := Decision{Verdict: *e.Verdict, At: e.Time, Traceparent: e.Traceparent}
	return d, d.Empty(), nil
}

// Decide stores d unless the submission is already decided, and returns the
// decision that stands.
func (s *Store) Decide(ctx context.Context, submission string, d Decision) (Decision, error) {
	d.At = time.Now().UTC()
	// It must outlive the tickets that point to it.
	if _, err := s.bucket.Put(ctx, decisionKey(submission), d, kv.Version{}, kv.Retention+time.Hour); errors.Is(err, kv.ErrConflict) {
		return s.Decision(ctx, d.Verdict.Queue, submission)
	} else if err != nil {
		return d, err
	}
	if announced, found, err := s.announcedEmpty(ctx, d.Verdict.Queue, submission); found || err != nil {
		return announced, err
	}
	s.OnDecision(submission, d)
	return d, nil
}

// AnnounceVerdict publishes a decision's verdict.
func (s *Store) AnnounceVerdict(ctx context.Context, submission string, d Decision) error {
	if err := s.bus.Announce(ctx, events.Event{
		ID: ids.Event(submission, 0), Kind: d.Verdict.Kind(), Time: d.At, Subject: submission, Traceparent: d.Traceparent, Verdict: &d.Verdict,
	}); err != nil || !d.Empty() {
		return err
	}
	return s.bucket.Erase(ctx, decisionKey(submission))
}
