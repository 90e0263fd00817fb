package nodes

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Changes tells a pool's owner what to read again. It is keyed by pool.
const Changes bus.Topic[Change] = "work.place.nodes"

// Change says what is new of a cluster: its inventory, or else some shards of its occupants.
type Change struct {
	Cluster string `json:"cluster"`
	Shards  []int  `json:"shards,omitempty"`
}

// Cursor is how far a reader that keeps a copy has read. The zero Cursor has read nothing.
// A call that fails keeps the progress that it made.
type Cursor struct{ inventories, occupants uint64 }

// ChangedSince visits the inventories and shards of occupants that have changed since the cursor, and moves it.
func (s *Store) ChangedSince(ctx context.Context, c *Cursor, inventory func(cluster string, i Inventory), occupants func(cluster string, shard int, o Occupants)) error {
	return errors.Join(
		kv.ScanSince(ctx, s.control, "nodes.*", &c.inventories, func(key string, i Inventory) error {
			inventory(strings.Split(key, ".")[1], i)
			return nil
		}),
		kv.ScanSince(ctx, s.control, "occupants.*.*", &c.occupants, func(key string, o Occupants) error {
			tokens := strings.Split(key, ".")
			shard, err := strconv.Atoi(tokens[2])
			occupants(tokens[1], shard, o)
			return err
		}),
	)
}
