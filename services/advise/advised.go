package advise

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

// ReadAdvised returns the zero value until some advice has been published.
func ReadAdvised(ctx context.Context, control *kv.Bucket) (Advised, error) {
	a, version, err := kv.Find[Advised](ctx, control, advisedKey)
	a.version = version
	return a, err
}

// WriteAdvised returns ErrConflict if the advice has changed since a was read.
func WriteAdvised(ctx context.Context, control *kv.Bucket, a Advised) error {
	_, err := control.Put(ctx, advisedKey, a, a.version, 0)
	return err
}
