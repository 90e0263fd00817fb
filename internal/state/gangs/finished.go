package gangs

import (
	"context"
	"errors"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// FinishedVisitor is given a finished gang's record, and the revision from which a reader would resume after it.
// A record that cannot be read, such as one in a newer format, is given as the zero record.
type FinishedVisitor func(revision uint64, r *gang.Record) error

// FinishedRevision returns the revision of the newest finished record.
func (s *Store) FinishedRevision(ctx context.Context) (uint64, error) {
	return s.finished.Revision(ctx)
}

// ScanFinished visits the finished records that were stored after a revision, each once, oldest first.
func (s *Store) ScanFinished(ctx context.Context, after uint64, visit FinishedVisitor) error {
	return s.finished.ScanEntries(ctx, allRecords, &after, func(e kv.Entry) error { return s.visitFinished(ctx, e, visit) })
}

// WatchFinished is [Store.ScanFinished], but goes on to those that are stored later, until ctx ends.
func (s *Store) WatchFinished(ctx context.Context, after uint64, visit FinishedVisitor) error {
	return s.finished.WatchEntries(ctx, allRecords, after, func(e kv.Entry) error { return s.visitFinished(ctx, e, visit) })
}

func (s *Store) visitFinished(ctx context.Context, e kv.Entry, visit FinishedVisitor) error {
	var record gang.Record
	err := s.finished.Decode(ctx, e, &record)
	if errors.Is(err, kv.ErrNotFound) || errors.Is(err, kv.ErrUnreadable) {
		return visit(e.Seq, &gang.Record{})
	}
	if err != nil {
		return err
	}
	return visit(e.Seq, &record)
}
