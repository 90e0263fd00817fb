package intake

import (
	"context"
	"errors"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// decisionTTL lets a decision outlive the tickets that refer to it.
const decisionTTL = kv.Retention + time.Hour

// Decision is what was decided for a submission. The first decision that is stored stands,
// so a redelivery cannot give a second verdict.
type Decision struct {
	Verdict     events.Verdict `json:"verdict"`
	At          time.Time      `json:"at"`
	Traceparent string         `json:"traceparent,omitempty"`
	// Pieces has an entry for each piece of an accepted submission.
	Pieces []PieceDecision `json:"pieces,omitempty"`
}

// Empty reports whether the submission adds no members, because it was rejected or is a duplicate.
// Such a submission holds no tickets.
func (d Decision) Empty() bool { return d.Verdict.Kind() == events.Rejected || d.Verdict.Duplicate }

// PieceDecision says which gang a piece joins.
type PieceDecision struct {
	// Gang is empty if the whole piece is a duplicate.
	Gang string `json:"gang,omitempty"`
	// Duplicates has the indexes of the members that were submitted before, and are left out.
	Duplicates []int `json:"duplicates,omitempty"`
}

func decisionKey(submission string) string { return decisionKind + "." + submission }

// Decision returns a submission's decision, or [kv.ErrNotFound] if it has none yet.
func (s *Store) Decision(ctx context.Context, queue, submission string) (Decision, error) {
	var stored Decision
	_, bucketErr := s.bucket.Get(ctx, decisionKey(submission), &stored)
	if bucketErr != nil && !errors.Is(bucketErr, kv.ErrNotFound) {
		return Decision{}, bucketErr
	}
	announced, found, err := s.announcedEmptyDecision(ctx, queue, submission)
	if err != nil {
		return Decision{}, err
	}
	if found {
		return announced, nil
	}
	return stored, bucketErr
}

// announcedEmptyDecision looks for an empty decision in the submission's verdict event. That event overrides the bucket.
//
// If empty decisions stayed in the bucket, then rejecting work for lack of room would use up the rest of the room.
// So an empty decision is erased once it is announced, and its event stands in for it. A late delivery can then store
// another decision in the bucket, so the event must be read after the bucket is read or written, never before.
func (s *Store) announcedEmptyDecision(ctx context.Context, queue, submission string) (Decision, bool, error) {
	m, found, err := s.bus.Oldest(ctx, events.Stream, events.Subject(queue, submission, ""))
	if err != nil || !found {
		return Decision{}, false, err
	}
	event, err := events.Decode(m.Body)
	if err != nil {
		return Decision{}, false, err
	}
	if event.Verdict == nil {
		return Decision{}, false, nil
	}
	decision := Decision{Verdict: *event.Verdict, At: event.Time, Traceparent: event.Traceparent}
	return decision, decision.Empty(), nil
}

// Decide stores a decision unless the submission has one already, and returns the decision that stands.
func (s *Store) Decide(ctx context.Context, submission string, decision Decision) (Decision, error) {
	decision.At = time.Now().UTC()
	_, err := s.bucket.Put(ctx, decisionKey(submission), decision, kv.Version{}, decisionTTL)
	if errors.Is(err, kv.ErrConflict) {
		return s.Decision(ctx, decision.Verdict.Queue, submission)
	}
	if err != nil {
		return Decision{}, err
	}
	announced, found, err := s.announcedEmptyDecision(ctx, decision.Verdict.Queue, submission)
	if err != nil {
		return Decision{}, err
	}
	if found {
		return announced, nil
	}
	s.OnDecision(submission, decision)
	return decision, nil
}

// AnnounceVerdict publishes a decision's verdict. It then erases the decision from the bucket if the decision is empty.
func (s *Store) AnnounceVerdict(ctx context.Context, submission string, decision Decision) error {
	err := s.bus.Announce(ctx, events.Event{
		ID:          ids.Event(submission, 0),
		Kind:        decision.Verdict.Kind(),
		Time:        decision.At,
		Subject:     submission,
		Traceparent: decision.Traceparent,
		Verdict:     &decision.Verdict,
	})
	if err != nil {
		return err
	}
	if !decision.Empty() {
		return nil
	}
	return s.bucket.Erase(ctx, decisionKey(submission))
}
