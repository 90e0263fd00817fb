// Package wait sleeps and retries for the load test. Every wait ends when its context does.
package wait

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Limit is the longest that the load test waits for an installation to recover or to make progress.
const Limit = 3 * time.Minute

const (
	// tryTimeout ends a request to a process that is dead or paused, which would never be answered.
	tryTimeout    = 5 * time.Second
	retryInterval = 200 * time.Millisecond
)

// For calls try until it returns nil, for up to [Limit]. The error names what was awaited, and wraps try's last error.
func For(ctx context.Context, what string, try func(context.Context) error) error {
	deadline := time.Now().Add(Limit)
	for {
		tryCtx, cancel := context.WithTimeout(ctx, tryTimeout)
		err := try(tryCtx)
		cancel()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s: %w", Limit, what, err)
		}
		Sleep(ctx, retryInterval)
		if ctx.Err() != nil {
			return errors.Join(context.Cause(ctx), fmt.Errorf("while waiting for %s: %w", what, err))
		}
	}
}

// ForValue is like [For], and returns the value of the try that succeeded.
func ForValue[T any](ctx context.Context, what string, try func(context.Context) (T, error)) (T, error) {
	var value T
	err := For(ctx, what, func(ctx context.Context) error {
		var err error
		value, err = try(ctx)
		return err
	})
	return value, err
}

// Sleep returns after the duration, or sooner if ctx ends.
func Sleep(ctx context.Context, duration time.Duration) {
	if duration <= 0 {
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
