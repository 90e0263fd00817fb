package bus

import (
	"context"
	"time"
)

// Sleep waits for a duration. It returns ctx's error if ctx ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
