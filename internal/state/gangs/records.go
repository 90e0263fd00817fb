package gangs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// AnyQueue stands for every queue, in a read.
const AnyQueue = "*"

// inlineRoles is about the most bytes of roles that a record carries itself.
// Larger ones are written once, apart, and not again with each transition.
const inlineRoles = 16 << 10

// entry is a record as it is stored.
type entry struct {
	gang.Record
	// RolesAt is where Roles are kept, if apart.
	RolesAt string `json:"rolesAt,omitempty"`
	version kv.Version
}

func gangKey(ref gang.Ref) string { return "gang." + ref.Queue + "." + ref.ID }

// allGangs matches the key of every record.
var allGangs = gangKey(gang.Ref{Queue: AnyQueue, ID: "*"})

// A gang that has ended leaves a tombstone for an hour, so that a writer who stalled
// just before creating it cannot do so again. anyKey matches that and the record.
const tombstoneTTL = time.Hour

func tombstoneKey(ref gang.Ref) string { return "ended." + ref.Queue + "." + ref.ID }
func anyKey(ref gang.Ref) string       { return "*." + ref.Queue + "." + ref.ID }

// hasEnded reads the tombstone last, because that is renewed before the record gives way.
func (s *Store) hasEnded(ctx context.Context, ref gang.Ref) (bool, error) {
	record, err := s.finished.Version(ctx, gangKey(ref))
	if err != nil || record != (kv.Version{}) {
		return err == nil, err
	}
	tombstone, err := s.live.Version(ctx, tombstoneKey(ref))
	return tombstone != kv.Version{}, err
}

// Get returns a gang, live or finished.
func (s *Store) Get(ctx context.Context, ref gang.Ref) (gang.Record, error) {
	e, err := s.read(ctx, ref)
	if errors.Is(err, kv.ErrNotFound) {
		// A gang is written here before it leaves the live bucket.
		_, err = s.finished.Get(ctx, gangKey(ref), &e.Record)
	}
	return e.Record, err
}

// Live returns a gang that has not been put away, or else the zero record.
func (s *Store) Live(ctx context.Context, ref gang.Ref) (gang.Record, error) {
	e, err := s.read(ctx, ref)
	if errors.Is(err, kv.ErrNotFound) {
		err = nil
	}
	return e.Record, err
}

// scanLive visits the live records that were written after a revision, which it moves on.
func (s *Store) scanLive(ctx context.Context, revision *uint64, visit func(gang.Record)) error {
	return s.live.ScanWrites(ctx, allGangs, revision, func(key string, decode func(any) error) error {
		r, err := s.decodeRecord(ctx, decode)
		if err != nil {
			return fmt.Errorf("read %s: %w", key, err)
		}
		if r.Exists() {
			visit(r)
		}
		return nil
	})
}

// decodeRecord reads a record that a scan has met, with its roles. It returns the zero record if the gang is gone.
func (s *Store) decodeRecord(ctx context.Context, decode func(any) error) (gang.Record, error) {
	var e entry
	err := decode(&e)
	if errors.Is(err, kv.ErrNotFound) {
		return gang.Record{}, nil
	}
	if err != nil {
		return gang.Record{}, err
	}
	e.Upgrade()
	err = s.loadRoles(ctx, &e)
	if errors.Is(err, kv.ErrNotFound) {
		return s.Known(ctx, e.Ref()) // it has moved on since
	}
	return e.Record, err
}

func (s *Store) read(ctx context.Context, ref gang.Ref) (entry, error) {
	var last kv.Version
	for {
		var e entry
		var err error
		began := time.Now()
		e.version, err = s.live.Get(ctx, gangKey(ref), &e)
		if err != nil {
			if errors.Is(err, kv.ErrNotFound) {
				s.forget(ref)
			}
			return e, err
		}
		e.Upgrade()
		err = s.loadRoles(ctx, &e)
		if err == nil {
			s.remember(ref, e, began)
			return e, nil
		} else if !errors.Is(err, kv.ErrNotFound) {
			return e, err
		} else if e.version == last {
			return e, fmt.Errorf("%w: the roles of gang %s are missing from the store", kv.ErrUnreadable, ref.ID)
		}
		last = e.version // it was replaced while we read it
	}
}

func (s *Store) loadRoles(ctx context.Context, e *entry) error {
	if e.RolesAt == "" {
		return nil
	}
	if roles, ok := s.roles.Get(e.RolesAt); ok {
		e.Roles, _ = roles.([]model.Role)
		return nil
	}
	if _, err := s.live.Get(ctx, e.RolesAt+".list", &e.Roles); err != nil {
		return err
	}
	s.roles.Add(e.RolesAt, e.Roles)
	return nil
}

// write replaces old with the record, or returns ErrConflict.
func (s *Store) write(ctx context.Context, old entry, r gang.Record) (e entry, err error) {
	e = entry{Record: r, RolesAt: old.RolesAt}
	if (len(r.Arrivals) != len(old.Arrivals) || r.Generation != old.Generation) && templateBytes(r.Roles) > inlineRoles {
		e.RolesAt = rolesPrefix(r.ID) + "." + ulid.Make().String()
		if _, err := s.live.Put(ctx, e.RolesAt+".list", r.Roles, kv.Version{}, 0); err != nil {
			return e, err
		}
		s.roles.Add(e.RolesAt, r.Roles)
	}
	stored, began := e, time.Now()
	if e.RolesAt != "" {
		stored.Roles = nil
	}
	e.version, err = s.live.Put(ctx, gangKey(r.Ref()), stored, old.version, 0)
	if e.RolesAt != old.RolesAt && (errors.Is(err, kv.ErrConflict) || bus.Refused(err)) {
		_ = s.live.Purge(ctx, e.RolesAt) // or each try would leave a copy
	}
	if err != nil {
		return e, err
	}
	s.remember(r.Ref(), e, began)
	if old.RolesAt != "" && old.RolesAt != e.RolesAt {
		_ = s.live.Purge(ctx, old.RolesAt) // or it goes when the gang ends
	}
	return e, nil
}

func rolesPrefix(id string) string { return "roles." + id }

func templateBytes(roles []model.Role) (size int) {
	for i := range roles {
		size += len(roles[i].Template)
	}
	return size
}

// putAway moves a gang whose story is told to the finished bucket. If no room can be
// made there, the gang stays where it is, holding nothing up, and a timer tries again.
func (s *Store) putAway(ctx context.Context, e entry) error {
	r := e.Record
	r.Outbox, r.Roles = nil, slices.Clone(r.Roles)
	for i := range r.Roles {
		r.Roles[i].Template = nil // templates are large, and may hold secrets
	}
	if _, err := s.Trimmers.Finished.Fits(ctx, 0.9); err != nil {
		return err
	}
	// A conflict means that another writer got there first.
	if _, err := s.finished.Put(ctx, gangKey(r.Ref()), r, kv.Version{}, 0); bus.Refused(err) {
		pause := 2 * time.Second
		for pause < time.Since(r.FinishedAt) { // so that all who try set the same timer
			pause *= 2
		}
		return Deadlines.SendAt(ctx, s.bus, r.FinishedAt.Add(pause), r.ID, gang.Command[gang.Expire]{Gang: r.Ref()})
	} else if err != nil && !errors.Is(err, kv.ErrConflict) {
		return err
	}
	if _, err := s.live.Put(ctx, tombstoneKey(r.Ref()), struct{}{}, kv.Version{}, tombstoneTTL); err != nil && !errors.Is(err, kv.ErrConflict) {
		return err
	}
	if err := s.live.Drop(ctx, gangKey(r.Ref()), e.version); errors.Is(err, kv.ErrConflict) {
		return nil
	} else if err != nil || e.RolesAt == "" {
		return err
	}
	return s.live.Purge(ctx, rolesPrefix(r.ID))
}

// Known is [Store.Get], with the zero record for a gang that the store does not have.
func (s *Store) Known(ctx context.Context, ref gang.Ref) (gang.Record, error) {
	r, err := s.Get(ctx, ref)
	if errors.Is(err, kv.ErrNotFound) {
		return gang.Record{}, nil
	}
	return r, err
}

// LiveGangs lists the gangs that have not been put away. It is not for a hot path.
func (s *Store) LiveGangs(ctx context.Context) (map[gang.Ref]bool, error) {
	live := map[gang.Ref]bool{}
	err := s.live.Keys(ctx, allGangs, func(key string) { live[refOf(key)] = true })
	return live, err
}

// refOf reads the key of a record or a tombstone.
func refOf(key string) gang.Ref {
	_, rest, _ := strings.Cut(key, ".")
	queue, id, _ := strings.Cut(rest, ".")
	return gang.Ref{Queue: queue, ID: id}
}
