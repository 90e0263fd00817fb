package gangs

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Follower keeps track of the live gangs that matter to one service. Only its first sweep reads
// every record, so a long line of gangs that do not match costs nothing afterwards.
// It is not for concurrent use.
type Follower struct {
	// Unreadable, if set, is told at each sweep of every gang whose record cannot be read, such as
	// one in a newer format, and the sweep goes on. Otherwise such a record fails the sweep.
	Unreadable func(gang.Ref)

	store   *Store
	matches func(*gang.Record) bool
	// revision is how far the bucket has been read.
	revision uint64
	// followed has the gangs that matched, or could not be read, when they were last seen.
	followed map[gang.Ref]bool
}

// Follow returns a follower of the live gangs that match.
func (s *Store) Follow(matches func(*gang.Record) bool) *Follower {
	return &Follower{store: s, matches: matches, followed: map[gang.Ref]bool{}}
}

// Sweep visits each live gang that matches now. It misses none that exists throughout.
// One that is written meanwhile may come twice, the newer record last.
func (f *Follower) Sweep(ctx context.Context, visit func(*gang.Record) error) error {
	s := f.store
	defer s.withRecent((*recent).wipe) // the caller may now have newer records than the cache

	unchanged := maps.Clone(f.followed)
	err := s.live.ScanWrites(ctx, allGangs, &f.revision, func(key string, decode func(any) error) error {
		ref := refOf(key)
		delete(unchanged, ref)
		r, err := s.decodeRecord(ctx, decode)
		if err != nil {
			return f.noteUnreadable(ref, err)
		}
		return f.visitIfMatching(ref, &r, visit)
	})
	if err != nil {
		return err
	}

	// A scan does not say which gangs have ended, so each of the rest is read.
	for ref := range unchanged {
		r, err := s.Live(ctx, ref)
		if err != nil {
			err = f.noteUnreadable(ref, err)
		} else {
			err = f.visitIfMatching(ref, &r, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *Follower) visitIfMatching(ref gang.Ref, r *gang.Record, visit func(*gang.Record) error) error {
	if !r.Exists() || !f.matches(r) {
		delete(f.followed, ref)
		return nil
	}
	f.followed[ref] = true
	return visit(r)
}

func (f *Follower) noteUnreadable(ref gang.Ref, err error) error {
	if f.Unreadable == nil || !errors.Is(err, kv.ErrUnreadable) {
		return fmt.Errorf("read gang %s: %w", ref.ID, err)
	}
	f.followed[ref] = true
	f.Unreadable(ref)
	return nil
}
