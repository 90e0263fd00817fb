package intake

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Adoption names a workload's newest gang. It is written before that gang's record.
type Adoption struct {
	Gang gang.Ref `json:"gang"`
	// Submission is the id that the gang's verdict goes by.
	Submission string    `json:"submission"`
	At         time.Time `json:"at"`

	version kv.Version
	// outlived says that its record is missing, and that gangs which ended after it began have given way.
	outlived bool
}

// WorkloadToken stands for a workload in a key or a subject. It goes by the UID,
// so that one which is deleted and made again is another.
func WorkloadToken(w events.Workload) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{w.Cluster, w.Kind, w.UID}))
	return fmt.Sprintf("%x", sum[:16])
}

func adoptionKey(w events.Workload) string { return "adoption." + WorkloadToken(w) }

// Adoption returns a workload's newest gang, live or finished. The record is the
// zero one if there is none, or if it has yet to be written or has expired.
func (s *Store) Adoption(ctx context.Context, w events.Workload) (Adoption, gang.Record, error) {
	return s.adoption(ctx, adoptionKey(w))
}

func (s *Store) adoption(ctx context.Context, key string) (a Adoption, r gang.Record, err error) {
	a, version, err := kv.Find[Adoption](ctx, s.bucket, key)
	a.version = version
	if err != nil || a.Gang.ID == "" {
		return a, r, err
	}
	r, err = s.gangs.Get(ctx, a.Gang)
	if !errors.Is(err, kv.ErrNotFound) {
		return a, r, err
	}
	// This is written before a record is removed, so it is read after.
	forgotten, err := s.gangs.Forgotten(ctx)
	a.outlived = !a.At.After(forgotten.Through)
	return a, r, err
}

// Expired reports whether a missing record has been forgotten, and is not still to be written.
func (a Adoption) Expired() bool { return a.outlived || time.Since(a.At) > kv.Retention }

// Adopt writes an adoption, or returns ErrConflict if it has changed since it was read.
func (s *Store) Adopt(ctx context.Context, w events.Workload, a Adoption) error {
	_, err := s.bucket.Put(ctx, adoptionKey(w), a, a.version, 0)
	return err
}

// ForgetAdoptions drops those whose gangs have expired.
func (s *Store) ForgetAdoptions(ctx context.Context) error {
	return kv.Scan(ctx, s.bucket, "adoption.*", func(key string, a Adoption) error {
		if !a.Expired() {
			return nil
		}
		a, r, err := s.adoption(ctx, key)
		if err != nil || r.State != "" || !a.Expired() {
			return err
		}
		if err := s.bucket.Delete(ctx, key, a.version); !errors.Is(err, kv.ErrConflict) {
			return err
		}
		return nil
	})
}
