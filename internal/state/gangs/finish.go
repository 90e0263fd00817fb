package gangs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// tombstoneTTL is how long an ended gang leaves a tombstone in the live bucket.
// The tombstone keeps a writer that stalled just before creating the gang from creating it again.
const tombstoneTTL = time.Hour

// hasEnded reports whether the gang has a finished record or a tombstone.
func (s *Store) hasEnded(ctx context.Context, ref gang.Ref) (bool, error) {
	finished, err := s.finished.Version(ctx, recordKey(ref))
	if err != nil {
		return false, err
	}
	if finished != (kv.Version{}) {
		return true, nil
	}
	// The tombstone is read last, because it is renewed before the finished record is trimmed.
	tombstone, err := s.live.Version(ctx, tombstoneKey(ref))
	return tombstone != kv.Version{}, err
}

// moveToFinished moves an ended gang, whose events must all be published, to the finished bucket. If no
// room can be made there, the gang stays in the live bucket, where it blocks nothing, and a timer tries again.
//
// Several writers may do this at once, so a conflict only means that another writer has done that step.
func (s *Store) moveToFinished(ctx context.Context, ended storedRecord) error {
	ref := ended.Ref()
	// Fits makes room if it can. Whether the record fits is left to the write.
	if _, err := s.Trimmers.Finished.Fits(ctx, maxFillForFinished); err != nil {
		return err
	}
	_, err := s.finished.Put(ctx, recordKey(ref), finishedRecord(ended.Record), kv.Version{}, 0)
	if bus.Refused(err) {
		return s.retryMoveLater(ctx, &ended.Record)
	}
	if kv.IgnoreConflict(err) != nil {
		return err
	}

	_, err = s.live.Put(ctx, tombstoneKey(ref), struct{}{}, kv.Version{}, tombstoneTTL)
	if kv.IgnoreConflict(err) != nil {
		return err
	}
	err = s.live.Drop(ctx, recordKey(ref), ended.version)
	if errors.Is(err, kv.ErrConflict) {
		return nil
	}
	if err != nil {
		return err
	}
	if ended.RolesAt == "" {
		return nil
	}
	return s.live.Purge(ctx, rolesPrefix(ref.ID))
}

// finishedRecord returns the record without its outbox and its templates. Templates are large, and may hold secrets.
func finishedRecord(record gang.Record) gang.Record {
	record.Outbox = nil
	record.Roles = slices.Clone(record.Roles)
	for i := range record.Roles {
		record.Roles[i].Template = nil
	}
	return record
}

// retryMoveLater sets a timer for 2, 4, 8 or more seconds after the gang ended, whichever is next.
// The times depend only on the record, so all writers that try set the same timer.
func (s *Store) retryMoveLater(ctx context.Context, ended *gang.Record) error {
	delay := 2 * time.Second
	for delay < time.Since(ended.FinishedAt) {
		delay *= 2
	}
	return Deadlines.SendAt(ctx, s.bus, ended.FinishedAt.Add(delay), ended.ID, expiry(ended.Ref(), time.Time{}))
}
