package reconcile_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/reconcile"
)

func TestAKeyThatFailsIsRetriedAloneWithBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the clock is simulated
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		triedAt := map[string][]int64{}
		queue := reconcile.New[string](ctx)
		for _, key := range []string{"bad", "good", "good"} {
			queue.Add(key)
		}
		work := queue.Workers(slog.New(slog.DiscardHandler), 1, func(_ context.Context, key string) error {
			triedAt[key] = append(triedAt[key], time.Since(began).Milliseconds())
			if key == "bad" {
				return errors.New("it fails")
			}
			return nil
		})
		require.NoError(t, work(ctx))
		assert.Equal(t, map[string][]int64{"good": {0}, "bad": {0, 50, 150, 350, 750}}, triedAt)
	})
}
