// Package gangs stores the records of gangs, live and finished.
//
// A gang changes only through [Store.Apply], which keeps its record and its events
// from ever diverging. Reads are never stale, except for [Store.LiveAtLeast].
// A service that needs many live records reads them through a [Follower].
package gangs

import (
	"k8s.io/utils/keymutex"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Store is safe for concurrent use, by any number of processes.
type Store struct {
	// OnChange is told of each transition that this process stores, unless the process dies first.
	// Set it before the store is used.
	OnChange func(before, after *gang.Record)
	// Trimmers should be kept running by some process, so that a writer seldom has to make room itself.
	Trimmers Trimmers

	bus      *bus.Bus
	live     *kv.Bucket
	finished *kv.Bucket
	control  *kv.Bucket
	ledger   ledger

	// These only save work: the compare-and-set is what keeps gangs right.
	recent    recent
	writing   keymutex.KeyMutex
	announced *lru.Cache // gang id -> an event number known to be stored
	roles     *lru.Cache // key -> []model.Role
}

// New returns the store of the gangs in the buckets.
func New(b *bus.Bus, buckets kv.Buckets) *Store {
	s := &Store{
		OnChange:  func(_, _ *gang.Record) {},
		bus:       b,
		live:      buckets.Gangs,
		finished:  buckets.Finished,
		control:   buckets.Control,
		writing:   keymutex.NewHashed(1024),
		announced: lru.New(1 << 16),
		roles:     lru.New(64),
	}
	s.Trimmers = s.newTrimmers()
	return s
}
