// Package installation stores the ids that tell one installation of Muster from another.
package installation

import (
	"context"

	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/internal/state/kv"
)

// ID returns the installation's id. The first call creates the id.
func ID(ctx context.Context, control *kv.Bucket) (string, error) {
	return setOnce(ctx, control, "installation", ulid.Make().String())
}

// ClusterHome returns the id of the folder in which a local cluster lives. The first call stores the given folder as that home.
func ClusterHome(ctx context.Context, control *kv.Bucket, cluster, folder string) (string, error) {
	return setOnce(ctx, control, "home."+cluster, folder)
}

// setOnce stores the value unless the key has one already, and returns the key's value.
func setOnce(ctx context.Context, control *kv.Bucket, key, value string) (string, error) {
	return kv.Update(ctx, control, key, 0, func(stored *string) bool {
		if *stored != "" {
			return false
		}
		*stored = value
		return true
	})
}
