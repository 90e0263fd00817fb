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

// Change names what has been written for a cluster: the listed shards of its occupants, or its inventory if none is listed.
type Change struct {
	Cluster string `json:"cluster"`
	Shards  []int  `json:"shards,omitempty"`
}

// Cursor is the position of a reader that keeps a copy of the store. The zero Cursor has read nothing.
type Cursor struct{ inventories, occupants uint64 }

// ChangedSince visits the inventories and the shards of occupants that have been written since the cursor.
// It advances the cursor, even if it then fails.
func (s *Store) ChangedSince(
	ctx context.Context,
	cursor *Cursor,
	visitInventory func(cluster string, inventory Inventory),
	visitOccupants func(cluster string, shard int, occupants Occupants),
) error {
	inventoriesErr := kv.ScanSince(ctx, s.control, inventoryKey("*"), &cursor.inventories, func(key string, inventory Inventory) error {
		_, cluster, _ := strings.Cut(key, ".")
		visitInventory(cluster, inventory)
		return nil
	})
	occupantsErr := kv.ScanSince(ctx, s.control, "occupants.*.*", &cursor.occupants, func(key string, occupants Occupants) error {
		tokens := strings.Split(key, ".")
		shard, err := strconv.Atoi(tokens[2])
		if err != nil {
			return err
		}
		visitOccupants(tokens[1], shard, occupants)
		return nil
	})
	return errors.Join(inventoriesErr, occupantsErr)
}
