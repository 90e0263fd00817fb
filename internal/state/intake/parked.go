package intake

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

func parkedKey(id string) string { return parkedKind + "." + id + ".value" }

// Park stores a submission's checked pieces, or a roster, that is too large to travel to assemble in a message.
// The id must be a ULID, and the caller must then send a message that names it.
// Park never takes the room that assemble needs for its decisions.
//
// If the id is parked already, the first value stays. It is written again, so
// that [Store.CollectParked] does not remove it just before its message is sent.
func (s *Store) Park(ctx context.Context, id string, value any) error {
	fits, err := s.Trimmer.Fits(ctx, gangs.MaxFillForLaterPieces)
	if err != nil {
		return err
	}
	if !fits {
		return fmt.Errorf("park in %s: %w", s.bucket.Stream(), bus.ErrFull)
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = kv.Update(ctx, s.bucket, parkedKey(id), 0, func(stored *json.RawMessage) bool {
		if *stored == nil {
			*stored = encoded
		}
		return true
	})
	return err
}

// ParkedIn returns the name of the stream in which values are parked.
func (s *Store) ParkedIn() string { return s.bucket.Stream() }

// Parked decodes a parked value, or returns [kv.ErrNotFound].
func (s *Store) Parked(ctx context.Context, id string, value any) error {
	_, err := s.bucket.Get(ctx, parkedKey(id), value)
	return err
}

// Unpark removes a parked value.
func (s *Store) Unpark(ctx context.Context, id string) error {
	return s.bucket.Erase(ctx, parkedKey(id))
}

// CollectParked removes the values that were parked before the cutoff, and for which isNeeded returns false.
// A sender leaves such a value behind if it dies before it sends the message.
// The values are listed before isNeeded is first called, and a value that is parked again after that stays.
func (s *Store) CollectParked(ctx context.Context, cutoff time.Time, isNeeded func(ctx context.Context, id string) (bool, error)) error {
	candidates, err := s.bucket.WrittenBefore(ctx, parkedKey("*"), cutoff)
	if err != nil {
		return err
	}
	for _, parked := range candidates {
		id := strings.Split(parked.Key, ".")[1]
		needed, err := isNeeded(ctx, id)
		if err != nil {
			return err
		}
		if needed {
			continue
		}
		if err := s.bucket.Remove(ctx, parked); err != nil {
			return err
		}
	}
	return nil
}
