package gangs

import (
	"context"
	"errors"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Apply gives an input to a gang, and returns its record once that and its
// events are both stored. It returns the zero record if the gang is not live.
//
// Writing the record and then publishing loses events when the writer dies in
// between, and publishing again on redelivery lets a later transition overtake.
// So a transition's events are written inside the record, as its outbox, and
// nobody replaces a record until its outbox is in the stream. The caller owes
// one thing: to call again after an error, as a redelivered message does.
func (s *Store) Apply(ctx context.Context, ref gang.Ref, in gang.Input) (gang.Record, error) {
	unlock := s.lock(ref.ID)
	defer unlock()
	current, err := s.commit(ctx, ref, in)
	if err != nil {
		return gang.Record{}, err
	}
	return current.Record, s.publishOutbox(ctx, current)
}

// Settle reads a live gang and publishes any events that its last writer did not.
// A caller that may itself have been that writer, before a crash, must read the gang this way.
func (s *Store) Settle(ctx context.Context, ref gang.Ref) (gang.Record, error) {
	return s.Apply(ctx, ref, gang.NoChange{})
}

// Stage adds a piece to its gang without publishing the gang's events, so that the
// submission's verdict can be published first. The caller must then call publish, or Stage again.
func (s *Store) Stage(ctx context.Context, piece gang.AddPiece) (publish func(context.Context) error, _ error) {
	unlock := s.lock(piece.ID)
	defer unlock()
	current, err := s.commit(ctx, gang.Ref{Queue: piece.Spec.Queue, ID: piece.ID}, piece)
	publish = func(ctx context.Context) error {
		unlock := s.lock(piece.ID)
		defer unlock()
		return s.publishOutbox(ctx, current)
	}
	return publish, err
}

func (s *Store) lock(id string) (unlock func()) {
	s.writeLocks.LockKey(id)
	return func() { _ = s.writeLocks.UnlockKey(id) } // A hashed KeyMutex never returns an error.
}

// committed is a gang's stored record after an input.
type committed struct {
	storedRecord
	// ownWrite is true if this caller wrote the record, and false if it only read it.
	ownWrite bool
}

// commit stores the result of applying an input to a gang. If the input does not apply, it returns the record unchanged.
func (s *Store) commit(ctx context.Context, ref gang.Ref, in gang.Input) (committed, error) {
	current, err := s.commitWithoutReading(ctx, ref, in)
	if kv.IgnoreConflict(err) != nil {
		return committed{}, err
	}
	if current.ownWrite {
		return current, nil
	}

	for conflicts := 0; ; conflicts++ {
		current, err := s.readAndCommit(ctx, ref, in, conflicts)
		if !errors.Is(err, kv.ErrConflict) {
			return current, err
		}
	}
}

// commitWithoutReading applies the input to what the record probably is, which saves a read. Only a successful
// compare-and-set proves that guess right, so the result means nothing unless its ownWrite is true.
func (s *Store) commitWithoutReading(ctx context.Context, ref gang.Ref, in gang.Input) (committed, error) {
	var guess storedRecord
	if cached := s.cache.get(ref); cached != nil {
		guess = *cached
	} else if !mayAssumeNew(ref, in) {
		return committed{}, nil
	}
	next, applied := gang.Apply(guess.Record, in, time.Now())
	if !applied {
		return committed{}, nil
	}
	return s.replace(ctx, ref, guess, next, in)
}

// mayAssumeNew reports whether a gang may be created without first checking that it has not ended already.
// If a gang with a young id had ended, it would still have its tombstone, and the creation would conflict with that.
// No tombstone is trimmed while its submission may be delivered again.
func mayAssumeNew(ref gang.Ref, in gang.Input) bool {
	piece, isPiece := in.(gang.AddPiece)
	if !isPiece || piece.Spec.MultiPiece || !fitInRecord(piece.Roles) {
		return false
	}
	id, err := ulid.Parse(ref.ID)
	return err == nil && time.Since(id.Timestamp()) < tombstoneTTL/4
}

// readAndCommit is one try of commit, after that many tries have ended in [kv.ErrConflict].
func (s *Store) readAndCommit(ctx context.Context, ref gang.Ref, in gang.Input, conflicts int) (committed, error) {
	old, err := s.read(ctx, ref)
	if err != nil && !errors.Is(err, kv.ErrNotFound) {
		return committed{}, err
	}
	next, applied := gang.Apply(old.Record, in, time.Now())
	if !applied {
		return committed{storedRecord: old}, nil
	}
	if !old.Exists() {
		// A piece that is delivered late must not create a gang again that has ended.
		ended, err := s.hasEnded(ctx, ref)
		if err != nil {
			return committed{}, err
		}
		if ended {
			return committed{}, nil
		}
		if conflicts > 0 {
			return committed{}, bus.ErrBusy // Another writer's creation of the gang is still being stored.
		}
	}
	return s.replace(ctx, ref, old, next, in)
}

// replace publishes the old record's outbox and writes the next record.
// It returns [kv.ErrConflict] if the stored record is not the old one.
func (s *Store) replace(ctx context.Context, ref gang.Ref, old storedRecord, next gang.Record, in gang.Input) (committed, error) {
	skip, err := s.shouldSkipToSaveRoom(ctx, &old.Record, in)
	if err != nil {
		return committed{}, err
	}
	if skip {
		return committed{storedRecord: old}, nil
	}
	if old.Exists() {
		if err := s.publishOutbox(ctx, committed{storedRecord: old}); err != nil {
			return committed{}, err
		}
	} else {
		old.version = kv.Unless(recordOrTombstone(ref))
	}
	written, err := s.write(ctx, old, next)
	if err != nil {
		return committed{}, err
	}
	s.OnChange(&old.Record, &written.Record)
	return committed{storedRecord: written, ownWrite: true}, nil
}

// shouldSkipToSaveRoom reports whether the input is a reason for waiting that the live bucket is too full for.
// Such reasons can nearly double the records of a long line, and the pool's owner gives them anyway when it is asked.
// An adopted gang's reason is always stored, because its Pods show it, and the pool's owner would keep sending it.
func (s *Store) shouldSkipToSaveRoom(ctx context.Context, record *gang.Record, in gang.Input) (bool, error) {
	if _, isReason := in.(gang.Wait); !isReason || record.Adopted() {
		return false, nil
	}
	usage, err := s.bus.Usage(ctx, s.live.Stream())
	return usage.Fill(0) >= maxFillForReasons, err
}
