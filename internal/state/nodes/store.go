// Package nodes stores what clusters consist of: their nodes, the occupants of those nodes, and Slurm's notes on them.
//
// After each write of an inventory or of occupants, the pool's owner is told on the topic [Changes] what to read again.
package nodes

import (
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Store is safe for concurrent use, by any number of processes.
type Store struct {
	bus     *bus.Bus
	control *kv.Bucket
}

// New returns a store that uses the control bucket.
func New(b *bus.Bus, control *kv.Bucket) *Store { return &Store{bus: b, control: control} }
