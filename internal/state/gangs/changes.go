package gangs

import (
	"context"
	"fmt"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Cursor is the position of a reader that keeps a copy of the store. The zero Cursor has read nothing.
type Cursor struct{ live, finished uint64 }

// ChangedSince visits the records that have been written since the cursor. It advances the cursor, even if it then fails.
// A record may be visited after a newer record of the same gang; the newer one has the higher LastEvent.
// It does not report finished gangs that have expired.
func (s *Store) ChangedSince(ctx context.Context, cursor *Cursor, visit func(gang.Record)) error {
	// In this order, a gang that finishes meanwhile is found by at least one of the two scans.
	if err := s.scanLive(ctx, &cursor.live, visit); err != nil {
		return err
	}
	return kv.ScanSince(ctx, s.finished, allRecords, &cursor.finished, func(_ string, record gang.Record) error {
		visit(record)
		return nil
	})
}

// scanLive visits the live records that were written after a revision, and advances the revision.
func (s *Store) scanLive(ctx context.Context, revision *uint64, visit func(gang.Record)) error {
	return s.live.ScanEntries(ctx, allRecords, revision, func(e kv.Entry) error {
		record, err := s.decodeScanned(ctx, e)
		if err != nil {
			return fmt.Errorf("read %s: %w", e.Key, err)
		}
		if record.Exists() {
			visit(record)
		}
		return nil
	})
}
