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
// It is not safe for concurrent use.
type Follower struct {
	// Unreadable, if set, is called at each sweep for every gang whose record cannot be read, such as
	// a record in a newer format, and the sweep goes on. If it is nil, such a record fails the sweep.
	Unreadable func(gang.Ref)

	store   *Store
	matches func(*gang.Record) bool
	// revision is how far the bucket has been scanned.
	revision uint64
	// followed has the gangs that matched, or could not be read, when they were last seen.
	followed map[gang.Ref]bool
}

// Follow returns a follower of the live gangs that match.
func (s *Store) Follow(matches func(*gang.Record) bool) *Follower {
	return &Follower{store: s, matches: matches, followed: map[gang.Ref]bool{}}
}

// Sweep visits each live gang that matches. It misses no gang that exists throughout the sweep.
// A gang that is written meanwhile may be visited twice, with the newer record last.
func (f *Follower) Sweep(ctx context.Context, visit func(*gang.Record) error) error {
	// The scan bypasses the cache, so afterwards the caller may have seen newer records than the cache has.
	defer f.store.cache.clear()

	notScanned := maps.Clone(f.followed)
	err := f.store.live.ScanEntries(ctx, allRecords, &f.revision, func(e kv.Entry) error {
		ref := refOf(e.Key)
		delete(notScanned, ref)
		record, err := f.store.decodeScanned(ctx, e)
		if err != nil {
			return f.handleReadError(ref, err)
		}
		return f.visitIfMatching(ref, &record, visit)
	})
	if err != nil {
		return err
	}

	// A scan finds neither unchanged gangs nor gangs that have been removed, so the remaining ones are read one by one.
	for ref := range notScanned {
		if err := f.readAndVisit(ctx, ref, visit); err != nil {
			return err
		}
	}
	return nil
}

func (f *Follower) readAndVisit(ctx context.Context, ref gang.Ref, visit func(*gang.Record) error) error {
	record, err := f.store.Live(ctx, ref)
	if err != nil {
		return f.handleReadError(ref, err)
	}
	return f.visitIfMatching(ref, &record, visit)
}

func (f *Follower) visitIfMatching(ref gang.Ref, record *gang.Record, visit func(*gang.Record) error) error {
	if !record.Exists() || !f.matches(record) {
		delete(f.followed, ref)
		return nil
	}
	f.followed[ref] = true
	return visit(record)
}

// handleReadError returns nil if the sweep can go on.
func (f *Follower) handleReadError(ref gang.Ref, err error) error {
	if f.Unreadable == nil || !errors.Is(err, kv.ErrUnreadable) {
		return fmt.Errorf("read gang %s: %w", ref.ID, err)
	}
	f.followed[ref] = true
	f.Unreadable(ref)
	return nil
}
