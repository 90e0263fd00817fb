package nodes

import (
	"context"
	"hash/crc32"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Shards is the number of values over which a cluster's occupants are spread. Occupants change
// with every Pod of another scheduler, and one such change must not rewrite them all.
const Shards = 64

// ShardOf returns the shard that has a node's occupants.
func ShardOf(node string) int { return int(crc32.ChecksumIEEE([]byte(node)) % Shards) }

// Occupants has the occupants of one shard, by node.
type Occupants map[string][]model.Occupant

func occupantsKey(cluster string, shard int) string {
	return "occupants." + cluster + "." + strconv.Itoa(shard)
}

// Occupants reads one shard.
func (s *Store) Occupants(ctx context.Context, cluster string, shard int) (Occupants, error) {
	occupants, _, err := kv.Find[Occupants](ctx, s.control, occupantsKey(cluster, shard))
	return occupants, err
}

// OccupantsSince visits the shards, of any cluster, that have been written after a revision.
// It advances the revision, even if it then fails.
func (s *Store) OccupantsSince(ctx context.Context, revision *uint64, visit func(cluster string, shard int, occupants Occupants)) error {
	return kv.ScanSince(ctx, s.control, "occupants.*.*", revision, func(key string, occupants Occupants) error {
		tokens := strings.Split(key, ".")
		shard, err := strconv.Atoi(tokens[2])
		if err != nil {
			return err
		}
		visit(tokens[1], shard, occupants)
		return nil
	})
}

// SetOccupants replaces the given shards, and tells the pool's owner. It tells the owner even about
// shards that have not changed, because their last writer may have died before it could.
func (s *Store) SetOccupants(ctx context.Context, pool, cluster string, shards map[int]Occupants) error {
	change := Change{Cluster: cluster}
	for shard, occupants := range shards {
		_, err := kv.Update(ctx, s.control, occupantsKey(cluster, shard), 0, func(stored *Occupants) bool {
			changed := !equality.Semantic.DeepEqual(*stored, occupants)
			*stored = occupants
			return changed
		})
		if err != nil {
			return err
		}
		change.Shards = append(change.Shards, shard)
	}
	return Changes.Send(ctx, s.bus, pool, change)
}
