package gangs

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// maxInlineTemplateBytes is the most that the templates in a record may add up to.
// Larger roles are stored apart from the record, so that they are not written again with each transition.
const maxInlineTemplateBytes = 16 << 10

func fitInRecord(roles []model.Role) bool {
	bytes := 0
	for i := range roles {
		bytes += len(roles[i].Template)
	}
	return bytes <= maxInlineTemplateBytes
}

// rolesPrefix begins the keys of all of a gang's stored roles.
func rolesPrefix(id string) string { return "roles." + id }

// rolesKey returns the key for a [storedRecord.RolesAt], which is "roles.<gang id>.<ulid>".
// Each write of a gang's roles has a new ulid.
func rolesKey(rolesAt string) string { return rolesAt + ".list" }

// loadRoles fills in the roles of a record that has them stored apart. It returns [kv.ErrNotFound] if they are gone.
func (s *Store) loadRoles(ctx context.Context, stored *storedRecord) error {
	if stored.RolesAt == "" {
		return nil
	}
	if cached, ok := s.rolesCache.Get(stored.RolesAt); ok {
		stored.Roles, _ = cached.([]model.Role)
		return nil
	}
	if _, err := s.live.Get(ctx, rolesKey(stored.RolesAt), &stored.Roles); err != nil {
		return err
	}
	s.rolesCache.Add(stored.RolesAt, stored.Roles)
	return nil
}

// putRecordAndRoles stores a record's roles under a new key, and then the record that names them.
func (s *Store) putRecordAndRoles(ctx context.Context, record gang.Record, old kv.Version) (storedRecord, error) {
	rolesAt := rolesPrefix(record.ID) + "." + ulid.Make().String()
	writeRoles := func(ctx context.Context) error {
		// The key has a value already if this is the second call, after a stall.
		version, err := s.live.Version(ctx, rolesKey(rolesAt))
		if err != nil {
			return err
		}
		_, err = s.live.Put(ctx, rolesKey(rolesAt), record.Roles, version, 0)
		return err
	}
	var written storedRecord
	writeRecord := func(ctx context.Context) (err error) {
		s.rolesCache.Add(rolesAt, record.Roles)
		written, err = s.putRecord(ctx, record, rolesAt, old)
		return err
	}
	err := s.live.WriteParts(ctx, writeRoles, writeRecord)
	if kv.NotWritten(err) {
		_ = s.live.Purge(ctx, rolesAt) // Otherwise each retry would leave a copy until CollectRoles runs.
	}
	return written, err
}

// CollectRoles removes the stored roles that were written before the cutoff and that no record names. A writer
// leaves such roles behind if it dies before it writes the record, or after it replaces or removes a record
// and before it removes the old roles. The cutoff must be at least [kv.OrphanAge] ago; see [kv.Bucket.WriteParts].
func (s *Store) CollectRoles(ctx context.Context, cutoff time.Time) error {
	candidates, err := s.live.WrittenBefore(ctx, rolesKey(rolesPrefix("*")+".*"), cutoff)
	if err != nil {
		return err
	}
	for _, roles := range candidates {
		needed, err := s.mayNameRoles(ctx, roles.Key)
		if err != nil {
			return err
		}
		if needed {
			continue
		}
		if err := s.live.Remove(ctx, roles); err != nil {
			return err
		}
	}
	return nil
}

// mayNameRoles reports whether a live record names the roles with that key, or is unreadable and so might.
func (s *Store) mayNameRoles(ctx context.Context, key string) (bool, error) {
	id := strings.Split(key, ".")[1]
	stored, _, err := kv.Find[storedRecord](ctx, s.live, recordKey(gang.Ref{Queue: AnyQueue, ID: id}))
	if errors.Is(err, kv.ErrUnreadable) {
		return true, nil
	}
	return rolesKey(stored.RolesAt) == key, err
}
