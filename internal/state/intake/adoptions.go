package intake

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Adoption names a workload's newest gang. It is written before that gang's record.
type Adoption struct {
	Gang gang.Ref `json:"gang"`
	// Submission is the id under which the gang's verdict is published.
	Submission string    `json:"submission"`
	At         time.Time `json:"at"`

	version kv.Version
	// recordTrimmed is true if the gang's record is missing, and
	// records that finished after the adoption have been removed to make room.
	recordTrimmed bool
}

// Expired tells why the gang's record is missing. It is true if the record
// has been removed, and false if the record has yet to be written.
func (a Adoption) Expired() bool { return a.recordTrimmed || time.Since(a.At) > kv.Retention }

// WorkloadToken returns the token that stands for a workload in a key or a subject.
// It depends on the UID, so a workload that is deleted and created again gets a new token.
func WorkloadToken(w events.Workload) string { return hashToken(w.Cluster, w.Kind, w.UID) }

// hashToken turns any strings into one valid token, so that users' text never shapes a subject.
func hashToken(text ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", text))
	return fmt.Sprintf("%x", sum[:16])
}

func adoptionKey(w events.Workload) string { return adoptionKind + "." + WorkloadToken(w) }

// Adoption returns a workload's adoption, and the record of its newest gang, live or finished.
// The record is zero if the workload has no gang, or if the record has yet to be written or has expired.
func (s *Store) Adoption(ctx context.Context, w events.Workload) (Adoption, gang.Record, error) {
	return s.readAdoption(ctx, adoptionKey(w))
}

func (s *Store) readAdoption(ctx context.Context, key string) (Adoption, gang.Record, error) {
	adoption, version, err := kv.Find[Adoption](ctx, s.bucket, key)
	adoption.version = version
	if err != nil || adoption.Gang.ID == "" {
		return adoption, gang.Record{}, err
	}
	record, err := s.gangs.Find(ctx, adoption.Gang)
	if err != nil || record.Exists() {
		return adoption, record, err
	}
	// Forgotten is written before a record is removed, so it must be read after the record.
	forgotten, err := s.gangs.Forgotten(ctx)
	adoption.recordTrimmed = !adoption.At.After(forgotten.Through)
	return adoption, gang.Record{}, err
}

// Adopt writes an adoption, or returns [kv.ErrConflict] if it has changed since it was read.
func (s *Store) Adopt(ctx context.Context, w events.Workload, adoption Adoption) error {
	_, err := s.bucket.Put(ctx, adoptionKey(w), adoption, adoption.version, 0)
	return err
}

// DeleteExpiredAdoptions deletes the adoptions whose gangs have expired.
func (s *Store) DeleteExpiredAdoptions(ctx context.Context) error {
	return kv.Scan(ctx, s.bucket, adoptionKind+".*", func(key string, scanned Adoption) error {
		if !scanned.Expired() {
			return nil
		}
		current, record, err := s.readAdoption(ctx, key)
		if err != nil {
			return err
		}
		if record.Exists() || !current.Expired() {
			return nil
		}
		return kv.IgnoreConflict(s.bucket.Delete(ctx, key, current.version))
	})
}
