// Package gangs stores the records of gangs, live and finished, and accounts for the room that they need.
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
	// OnChange is called for each transition that this process stores, unless the process dies first.
	// Set it before the store is used.
	OnChange func(before, after *gang.Record)
	// Trimmers should be kept running by some process, so that a writer seldom has to make room itself.
	Trimmers Trimmers

	bus      *bus.Bus
	live     *kv.Bucket
	finished *kv.Bucket
	control  *kv.Bucket
	ledger   ledger

	// The fields below only save work. Correctness depends on the compare-and-set alone.

	cache recordCache
	// writeLocks keeps this process's writers of one gang from conflicting with one another.
	writeLocks keymutex.KeyMutex
	// publishedThrough has, by gang id, the number of an event that is known to be in the stream.
	publishedThrough *lru.Cache
	// rolesCache has the roles that are stored apart from their records, by [storedRecord.RolesAt].
	rolesCache *lru.Cache
}

// New returns a store that uses the given buckets.
func New(b *bus.Bus, buckets kv.Buckets) *Store {
	s := &Store{
		OnChange:         func(_, _ *gang.Record) {},
		bus:              b,
		live:             buckets.Gangs,
		finished:         buckets.Finished,
		control:          buckets.Control,
		cache:            recordCache{reconnects: b.Reconnects},
		writeLocks:       keymutex.NewHashed(1024),
		publishedThrough: lru.New(1 << 16),
		rolesCache:       lru.New(64),
	}
	s.Trimmers = s.newTrimmers()
	return s
}
