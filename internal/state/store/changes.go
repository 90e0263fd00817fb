package store

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Cursor is how far a reader that keeps a copy has read. The zero Cursor has read nothing.
// A call that fails keeps the progress that it made.
type Cursor struct{ live, finished, inventories, occupants uint64 }

// GangsSince visits the gangs that have changed since the cursor, and moves it. A
// record may come after a newer one of the same gang, which has a higher LastEvent.
// Nothing says that a finished gang has expired.
func (s *Store) GangsSince(ctx context.Context, c *Cursor, visit func(gang.Record)) error {
	all := gangKey(gang.Ref{Queue: AnyQueue, ID: "*"})
	// In this order, a gang that finishes meanwhile is in at least one of the two.
	if err := kv.ScanSince(ctx, s.live, all, &c.live, s.withRoles(ctx, func(r gang.Record) error { visit(r); return nil })); err != nil {
		return err
	}
	return kv.ScanSince(ctx, s.finished, all, &c.finished, func(_ string, r gang.Record) error { visit(r); return nil })
}

// RoomSince visits the inventories and shards of occupants that have changed since the cursor, and moves it.
func (s *Store) RoomSince(ctx context.Context, c *Cursor, inventory func(cluster string, i Inventory), occupants func(cluster string, shard int, o Occupants)) error {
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
