package store

import (
	"context"

	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Advised is the advice that has been published and not resolved.
type Advised struct {
	// Round counts the times that it has changed.
	Round int           `json:"round"`
	Open  []advice.Open `json:"open"`

	version kv.Version
}

const advisedKey = "advice"

// Advised is the zero value until some advice has been published.
func (s *Store) Advised(ctx context.Context) (Advised, error) {
	a, version, err := kv.Find[Advised](ctx, s.control, advisedKey)
	a.version = version
	return a, err
}

// SetAdvised returns ErrConflict if the advice has changed since a was read.
func (s *Store) SetAdvised(ctx context.Context, a Advised) error {
	_, err := s.control.Put(ctx, advisedKey, a, a.version, 0)
	return err
}
