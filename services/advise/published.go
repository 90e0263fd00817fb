package advise

import (
	"context"

	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// PublishedAdvice is the stored list of the advice that has been published and not resolved.
type PublishedAdvice struct {
	// Round counts the changes to the list.
	Round int               `json:"round"`
	Open  []advice.OpenItem `json:"open"`

	version kv.Version
}

// publishedKey is the key of the list in the control bucket.
const publishedKey = "advice"

// readPublished returns the stored list, which is the zero value until some advice has been published.
func readPublished(ctx context.Context, control *kv.Bucket) (PublishedAdvice, error) {
	published, version, err := kv.Find[PublishedAdvice](ctx, control, publishedKey)
	published.version = version
	return published, err
}

// WritePublished stores the list. It returns [kv.ErrConflict] if the stored list has changed since this one was read.
func WritePublished(ctx context.Context, control *kv.Bucket, published PublishedAdvice) error {
	_, err := control.Put(ctx, publishedKey, published, published.version, 0)
	return err
}
