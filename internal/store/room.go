package store

import (
	"context"

	"github.com/muster-scheduler/muster/internal/bus"
)

// highWater is how full a stream or bucket may be for a new gang to be taken. The
// rest is kept for the gangs that were, whose records grow and who set timers.
const highWater = 0.75

// Crowded names a stream or bucket that is too full for a new gang, or is empty if none is.
func (s *Store) Crowded(ctx context.Context) (string, error) {
	for _, stream := range []string{s.live.Stream(), s.finished.Stream(), s.intake.Stream(), bus.Work} {
		if fill, err := s.bus.Fill(ctx, stream); err != nil || fill >= highWater {
			return stream, err
		}
	}
	return "", nil
}
