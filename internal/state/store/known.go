package store

import (
	"context"
	"errors"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Known is [Store.Get], with the zero record for a gang that the store does not have.
func (s *Store) Known(ctx context.Context, ref gang.Ref) (gang.Record, error) {
	r, err := s.Get(ctx, ref)
	if errors.Is(err, ErrNotFound) {
		return gang.Record{}, nil
	}
	return r, err
}
