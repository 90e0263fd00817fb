package gangs

import (
	"context"
	"errors"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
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
	defer s.lock(ref.ID)()
	e, err := s.commit(ctx, ref, in)
	if err != nil {
		return gang.Record{}, err
	}
	return e.Record, s.announce(ctx, e)
}

// Settle reads a live gang and publishes any events that its last writer did
// not. A caller that may have been that writer, before a crash, reads this way.
func (s *Store) Settle(ctx context.Context, ref gang.Ref) (gang.Record, error) {
	return s.Apply(ctx, ref, gang.NoChange{})
}

// Stage applies a Join but holds its events back, so that the verdict can come
// before them. The caller must then call announce, or Stage again.
func (s *Store) Stage(ctx context.Context, join gang.AddPiece) (announce func(context.Context) error, err error) {
	defer s.lock(join.ID)()
	e, err := s.commit(ctx, gang.Ref{Queue: join.Spec.Queue, ID: join.ID}, join)
	return func(ctx context.Context) error {
		defer s.lock(join.ID)()
		return s.announce(ctx, e)
	}, err
}

func (s *Store) lock(id string) (unlock func()) {
	s.writing.LockKey(id)
	return func() { _ = s.writing.UnlockKey(id) } // it has no error to give
}

// committed is an entry, and whether this caller is the one who wrote it.
type committed struct {
	entry
	mine bool
}

func (s *Store) commit(ctx context.Context, ref gang.Ref, in gang.Input) (committed, error) {
	// A write by compare-and-set shows whether a guess was right. Nothing else does, so
	// an input that does not apply to the guess is tried on the record itself.
	if guess, ok := s.guess(ref, in); ok {
		if next, applied := gang.Apply(guess.Record, in, time.Now()); applied {
			if e, err := s.replace(ctx, ref, guess, next, in); e.mine || err != nil && !errors.Is(err, kv.ErrConflict) {
				return e, err
			}
		}
	}
	for first := true; ; first = false {
		old, err := s.read(ctx, ref)
		if err != nil && !errors.Is(err, kv.ErrNotFound) {
			return committed{}, err
		}
		next, applied := gang.Apply(old.Record, in, time.Now())
		if !applied {
			return committed{entry: old}, nil
		}
		if old.State == "" {
			// A late Join must not bring a finished gang back to life.
			ended, err := s.hasEnded(ctx, ref)
			if err != nil || ended {
				return committed{}, err
			}
			if !first {
				return committed{}, bus.ErrBusy // its creation is in flight
			}
		}
		if e, err := s.replace(ctx, ref, old, next, in); !errors.Is(err, kv.ErrConflict) {
			return e, err
		}
	}
}

// guess is what the record probably is. A gang whose id is young is taken to be new, since
// one that had ended would still have its tombstone: none gives way while its submission may come again.
func (s *Store) guess(ref gang.Ref, in gang.Input) (entry, bool) {
	if e := s.recall(ref); e != nil {
		return *e, true
	}
	join, ok := in.(gang.AddPiece)
	if !ok || join.Spec.MultiPiece || templateBytes(join.Roles) > inlineRoles {
		return entry{}, false
	}
	id, err := ulid.Parse(ref.ID)
	return entry{}, err == nil && time.Since(id.Timestamp()) < tombstoneTTL/4
}

// replace returns ErrConflict if the record is no longer old.
func (s *Store) replace(ctx context.Context, ref gang.Ref, old entry, next gang.Record, in gang.Input) (committed, error) {
	if spared, err := s.spares(ctx, &old.Record, in); spared || err != nil {
		return committed{entry: old}, err
	}
	if old.State == "" {
		old.version = kv.Unless(anyKey(ref))
	} else if err := s.announce(ctx, committed{entry: old}); err != nil {
		return committed{}, err
	}
	e, err := s.write(ctx, old, next)
	if err != nil {
		return committed{}, err
	}
	s.OnChange(&old.Record, &e.Record)
	return committed{entry: e, mine: true}, nil
}

// announce publishes whatever of the outbox is not yet in the stream.
func (s *Store) announce(ctx context.Context, e committed) error {
	stored, err := s.lastStored(ctx, e)
	if err != nil {
		return err
	}
	for _, event := range e.Outbox {
		if event.Sequence <= stored {
			continue
		}
		// The timer goes first, so that a stored event proves that it is set.
		if err := s.setTimer(ctx, e.Ref(), event); err != nil {
			return err
		}
		if err := s.bus.Announce(ctx, events.Event{
			ID: ids.Event(e.ID, event.Sequence), Kind: event.Kind, Time: event.Time,
			Subject: e.ID, Sequence: event.Sequence, Traceparent: e.Traceparent, Gang: &event.Data,
		}); err != nil {
			return err
		}
	}
	if e.LastEvent > 0 {
		s.announced.Add(e.ID, max(stored, e.LastEvent))
	}
	if e.State.Final() {
		return s.putAway(ctx, e.entry)
	}
	return nil
}

// writerGrace is how long the writer of an outbox is left to publish it. The
// stream drops a repeat, but a plain subscriber would see it.
const writerGrace = 250 * time.Millisecond

func (s *Store) lastStored(ctx context.Context, e committed) (int, error) {
	cached, _ := s.announced.Get(e.ID)
	stored, _ := cached.(int)
	if e.mine || len(e.Outbox) == 0 || stored >= e.LastEvent {
		return stored, nil
	}
	for pause := time.Millisecond; ; pause *= 2 {
		stored, err := s.bus.LastEvent(ctx, e.Queue, e.ID)
		if err != nil || stored >= e.LastEvent || pause > writerGrace || time.Since(e.Outbox[0].Time) > writerGrace {
			return stored, err
		}
		time.Sleep(pause)
	}
}
