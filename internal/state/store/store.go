// Package store holds Muster's state in JetStream KV: gang records, the tickets
// that give submissions their identity, nodes, leases and plans.
//
// A gang changes only through [Store.Apply], which keeps its record and its
// events from ever diverging. Reads are never stale, but for [Store.Since].
package store

import (
	"context"
	"sync"
	"time"

	"github.com/oklog/ulid/v2"
	"k8s.io/utils/keymutex"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Retention is how long a finished gang can be asked about, and how long a
// clientId or a CloudEvent's id is remembered, unless the store needs the room sooner.
const Retention = 7 * 24 * time.Hour

// The errors of package kv that callers meet.
var (
	ErrNotFound = kv.ErrNotFound
	ErrConflict = kv.ErrConflict
)

// Store is safe for concurrent use, by any number of processes.
type Store struct {
	bus      *bus.Bus
	live     *kv.Bucket // gangs that have not ended
	finished *kv.Bucket
	intake   *kv.Bucket // decisions, tickets, adoptions, what is parked, and tenants' watches
	control  *kv.Bucket // leases, plans, nodes, open advice, and the installation's ids
	replicas sync.Map   // service -> *replica
	trimmers trimmers
	ledger   ledger
	// Witness is told what this process changes. Set it before the store is used.
	Witness Witness

	// These only save work: the compare-and-set is what keeps gangs right.
	recent    recent
	writing   keymutex.KeyMutex
	announced *lru.Cache // gang id -> an event number known to be stored
	roles     *lru.Cache // key -> []gang.Role
}

// Witness hears of a change from the one process that stored it, unless that dies first.
type Witness interface {
	Changed(old, now *gang.Record)
	Decided(submission string, d Decision)
}

type nobody struct{}

func (nobody) Changed(_, _ *gang.Record) {}
func (nobody) Decided(string, Decision)  {}

// Open creates whichever buckets are missing.
func Open(ctx context.Context, b *bus.Bus) (s *Store, err error) {
	s = &Store{bus: b, Witness: nobody{}, writing: keymutex.NewHashed(1024), announced: lru.New(1 << 16), roles: lru.New(64)}
	for _, bucket := range []struct {
		into   **kv.Bucket
		name   string
		share  bus.Share
		maxAge time.Duration
	}{
		{&s.live, "MUSTER_GANGS", 13, 0},
		{&s.finished, "MUSTER_FINISHED", 20, Retention},
		{&s.intake, "MUSTER_INTAKE", 13, 0},
		{&s.control, "MUSTER_CONTROL", 2, 0},
	} {
		*bucket.into, err = kv.Open(ctx, b, bucket.name, bucket.share, bucket.maxAge)
		if err != nil {
			return nil, err
		}
	}
	s.trimmers = s.newTrimmers()
	return s, nil
}

// Installation is an id that tells this store from any other.
func (s *Store) Installation(ctx context.Context) (string, error) {
	return s.setOnce(ctx, "installation", ulid.Make().String())
}

// ClusterHome returns the id of the folder in which a local cluster lives. The
// first caller's becomes it.
func (s *Store) ClusterHome(ctx context.Context, cluster, folder string) (string, error) {
	return s.setOnce(ctx, "home."+cluster, folder)
}

func (s *Store) setOnce(ctx context.Context, key, value string) (string, error) {
	return kv.Update(ctx, s.control, key, 0, func(v *string) bool {
		if *v != "" {
			return false
		}
		*v = value
		return true
	})
}
