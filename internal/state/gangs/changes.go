package gangs

import (
	"context"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Cursor is how far a reader that keeps a copy has read. The zero Cursor has read nothing.
// A call that fails keeps the progress that it made.
type Cursor struct{ live, finished uint64 }

// ChangedSince visits the gangs that have changed since the cursor, and moves it. A
// record may come after a newer one of the same gang, which has a higher LastEvent.
// Nothing says that a finished gang has expired.
func (s *Store) ChangedSince(ctx context.Context, c *Cursor, visit func(gang.Record)) error {
	// In this order, a gang that finishes meanwhile is in at least one of the two.
	if err := s.scanLive(ctx, &c.live, visit); err != nil {
		return err
	}
	return kv.ScanSince(ctx, s.finished, allGangs, &c.finished, func(_ string, r gang.Record) error { visit(r); return nil })
}
