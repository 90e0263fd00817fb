package gateway

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// indexIdleTimeout is how long an index is kept with no question. It must be shorter than [kv.Retention],
// or a gang could end and expire between two questions, and the index would show it as live for ever.
const indexIdleTimeout = time.Hour

// sharedIndex lends this replica's index to one question at a time. Each question first reads what the buckets have
// stored since the last one. So an answer is never stale and costs only what has changed, and nothing is spent between questions.
type sharedIndex struct {
	gangStore *gangs.Store
	nodeStore *nodes.Store
	clusters  []config.Cluster

	// lock guards the fields below. It is a semaphore so that a question can stop waiting when its context ends.
	lock *semaphore.Weighted
	// index is nil before the first question, and after indexIdleTimeout.
	index    *index
	lastUsed time.Time
}

func newSharedIndex(gangStore *gangs.Store, nodeStore *nodes.Store, clusters []config.Cluster) *sharedIndex {
	return &sharedIndex{gangStore: gangStore, nodeStore: nodeStore, clusters: clusters, lock: semaphore.NewWeighted(1)}
}

// withGangs brings the index's gangs up to date, and calls read with the lock held.
func (s *sharedIndex) withGangs(ctx context.Context, read func(*index)) error {
	if err := s.lock.Acquire(ctx, 1); err != nil {
		return unavailable(err)
	}
	defer s.lock.Release(1)
	if err := s.refreshGangs(ctx); err != nil {
		return unavailable(err)
	}
	read(s.index)
	return nil
}

// withGangsAndNodes brings the whole index up to date, and calls read with the lock held.
func (s *sharedIndex) withGangsAndNodes(ctx context.Context, read func(*index)) error {
	if err := s.lock.Acquire(ctx, 1); err != nil {
		return unavailable(err)
	}
	defer s.lock.Release(1)
	if err := s.refreshGangs(ctx); err != nil {
		return unavailable(err)
	}
	if err := s.refreshNodes(ctx); err != nil {
		return unavailable(err)
	}
	read(s.index)
	return nil
}

// refreshGangs makes sure that there is an index, and reads the gangs that have changed into it.
func (s *sharedIndex) refreshGangs(ctx context.Context) error {
	forgotten, err := s.gangStore.Forgotten(ctx)
	if err != nil {
		return err
	}
	s.lastUsed = time.Now()
	// When the store removes finished gangs early to make room, it does not say which, and the index may
	// never have seen them end. So the index is built again.
	if s.index == nil || s.index.forgottenChanges != forgotten.Changes {
		s.index = newIndex(forgotten.Changes)
		s.index.inventories = s.nodeStore.Follow(s.index)
	}
	if err := s.gangStore.ChangedSince(ctx, &s.index.gangCursor, s.index.setGang); err != nil {
		return err
	}
	s.index.sortGangs()
	return nil
}

func (s *sharedIndex) refreshNodes(ctx context.Context) error {
	for _, cluster := range s.clusters {
		if err := s.index.inventories.Read(ctx, cluster.Name); err != nil {
			return err
		}
	}
	return s.nodeStore.OccupantsSince(ctx, &s.index.occupantsRevision, s.index.setOccupants)
}

// dropExpired drops the gangs whose records have expired from the store, or the whole index if it is idle.
func (s *sharedIndex) dropExpired(ctx context.Context) error {
	if err := s.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.lock.Release(1)
	if time.Since(s.lastUsed) > indexIdleTimeout {
		s.index = nil
	}
	if s.index != nil {
		s.index.dropGangsFinishedBefore(time.Now().Add(-kv.Retention))
	}
	return nil
}
