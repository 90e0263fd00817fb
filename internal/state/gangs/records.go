package gangs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// storedRecord is a live gang's record as it is stored.
type storedRecord struct {
	gang.Record
	// RolesAt is set if the roles are stored apart from the record; see [rolesKey].
	RolesAt string `json:"rolesAt,omitempty"`

	version kv.Version
}

// Get returns a gang's record, live or finished, or [kv.ErrNotFound].
func (s *Store) Get(ctx context.Context, ref gang.Ref) (gang.Record, error) {
	stored, err := s.read(ctx, ref)
	if errors.Is(err, kv.ErrNotFound) {
		// A gang enters the finished bucket before it leaves the live one, so reading in this order cannot miss it.
		_, err = s.finished.Get(ctx, recordKey(ref), &stored.Record)
	}
	return stored.Record, err
}

// Find is [Store.Get], but returns the zero record for a gang that the store does not have.
func (s *Store) Find(ctx context.Context, ref gang.Ref) (gang.Record, error) {
	record, err := s.Get(ctx, ref)
	if errors.Is(err, kv.ErrNotFound) {
		return gang.Record{}, nil
	}
	return record, err
}

// Live returns a gang's record from the live bucket, or the zero record if it is not there.
// A gang that has just ended may still be there.
func (s *Store) Live(ctx context.Context, ref gang.Ref) (gang.Record, error) {
	stored, err := s.read(ctx, ref)
	if errors.Is(err, kv.ErrNotFound) {
		return gang.Record{}, nil
	}
	return stored.Record, err
}

// LiveAtLeast is [Store.Live] for a caller that follows a gang's events. The record includes the event with the
// given number, and is no older than any record that the store has given this process, but may lack later writes.
func (s *Store) LiveAtLeast(ctx context.Context, ref gang.Ref, event int) (gang.Record, error) {
	if cached := s.cache.get(ref); cached != nil && cached.LastEvent >= event {
		return cached.Record, nil
	}
	return s.Live(ctx, ref)
}

// LiveGangs lists the gangs in the live bucket. It is not for a hot path.
func (s *Store) LiveGangs(ctx context.Context) (map[gang.Ref]bool, error) {
	live := map[gang.Ref]bool{}
	err := s.live.Keys(ctx, allRecords, func(key string) { live[refOf(key)] = true })
	return live, err
}

// read returns a live record with its roles. With [kv.ErrNotFound], it returns only the key's version.
func (s *Store) read(ctx context.Context, ref gang.Ref) (storedRecord, error) {
	var previous kv.Version
	for {
		began := time.Now()
		var stored storedRecord
		version, err := s.live.Get(ctx, recordKey(ref), &stored)
		stored.version = version
		if errors.Is(err, kv.ErrNotFound) {
			s.cache.markNotLive(ref)
		}
		if err != nil {
			return stored, err
		}
		stored.Upgrade()

		err = s.loadRoles(ctx, &stored)
		if err == nil {
			s.cache.put(ref, stored, began)
			return stored, nil
		}
		if !errors.Is(err, kv.ErrNotFound) {
			return stored, err
		}
		if version == previous {
			return stored, fmt.Errorf("%w: the roles of gang %s are missing from the store", kv.ErrUnreadable, ref.ID)
		}
		// The record may have been replaced, and its roles removed, between the two reads.
		previous = version
	}
}

// decodeScanned returns the record, with its roles, of an entry that a scan has found.
// It returns the zero record if the gang has been removed.
func (s *Store) decodeScanned(ctx context.Context, e kv.Entry) (gang.Record, error) {
	var stored storedRecord
	err := s.live.Decode(ctx, e, &stored)
	if errors.Is(err, kv.ErrNotFound) {
		return gang.Record{}, nil
	}
	if err != nil {
		return gang.Record{}, err
	}
	stored.Upgrade()
	err = s.loadRoles(ctx, &stored)
	if errors.Is(err, kv.ErrNotFound) {
		return s.Find(ctx, stored.Ref()) // The record has been replaced since the scan found it.
	}
	return stored.Record, err
}

// write replaces the old record with the next one, or returns [kv.ErrConflict].
func (s *Store) write(ctx context.Context, old storedRecord, next gang.Record) (storedRecord, error) {
	rolesMayDiffer := len(next.Arrivals) != len(old.Arrivals) || next.Generation != old.Generation
	var written storedRecord
	var err error
	switch {
	case !rolesMayDiffer:
		written, err = s.putRecord(ctx, next, old.RolesAt, old.version)
	case fitInRecord(next.Roles):
		written, err = s.putRecord(ctx, next, "", old.version)
	default:
		written, err = s.putRecordAndRoles(ctx, next, old.version)
	}
	if err != nil {
		return storedRecord{}, err
	}
	if old.RolesAt != "" && old.RolesAt != written.RolesAt {
		_ = s.live.Purge(ctx, old.RolesAt) // If this fails, CollectRoles removes them.
	}
	return written, nil
}

// putRecord writes a record by compare-and-set. It leaves the roles out if rolesAt says where they are stored.
func (s *Store) putRecord(ctx context.Context, record gang.Record, rolesAt string, old kv.Version) (storedRecord, error) {
	value := storedRecord{Record: record, RolesAt: rolesAt}
	if rolesAt != "" {
		value.Roles = nil
	}
	began := time.Now()
	version, err := s.live.Put(ctx, recordKey(record.Ref()), value, old, 0)
	if err != nil {
		return storedRecord{}, err
	}
	written := storedRecord{Record: record, RolesAt: rolesAt, version: version}
	s.cache.put(record.Ref(), written, began)
	return written, nil
}
