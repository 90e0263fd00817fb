package intake

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Park keeps a submission's checked pieces, or a roster, when that is too large to
// travel to assemble in a message. It never takes the room that deciding them needs.
func (s *Store) Park(ctx context.Context, id string, value any) error {
	fits, err := s.Trimmer.Fits(ctx, gangs.FillForMembers)
	if err != nil {
		return err
	}
	if !fits {
		return fmt.Errorf("park in %s: %w", s.bucket.Stream(), bus.ErrFull)
	}
	_, err = s.bucket.Put(ctx, parkedPrefix(id)+".value", value, kv.Version{}, 0)
	if errors.Is(err, kv.ErrConflict) {
		return nil
	}
	return err
}

// ParkedIn names the stream of what Park keeps.
func (s *Store) ParkedIn() string { return s.bucket.Stream() }

// Parked decodes what Park kept.
func (s *Store) Parked(ctx context.Context, id string, value any) error {
	_, err := s.bucket.Get(ctx, parkedPrefix(id)+".value", value)
	return err
}

// Unpark drops what Park kept.
func (s *Store) Unpark(ctx context.Context, id string) error {
	return s.bucket.Purge(ctx, parkedPrefix(id))
}

func parkedPrefix(id string) string { return "parked." + id }
