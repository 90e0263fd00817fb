// Package simulated is a cluster whose members only pretend to run.
//
// The cluster keeps what ran in a bucket of its own, with one value for each attempt. The value
// says when each member started, and when and how it ends. A member's state follows from that value
// and the clock, so no process has to be up for a member to run or to end.
package simulated

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

const (
	// bucketName is the bucket that all simulated clusters share.
	bucketName = "MUSTER_SIMULATED"
	// bucketShare is the bucket's part of the installation's storage, in percent.
	bucketShare = 4
)

// Cluster is a simulated cluster.
type Cluster struct {
	name  string
	nodes []model.Node
	// nodeIndexes has each node's index in nodes, by name.
	nodeIndexes map[string]int
	// keepFinished is how long an attempt is kept after its last member has ended.
	keepFinished time.Duration
	bucket       *kv.Bucket
	trimmer      *bus.Trimmer
	liveGangs    LiveGangs
}

// LiveGangs lists the gangs whose attempts must be kept.
type LiveGangs func(context.Context) (map[gang.Ref]bool, error)

// Open returns the named cluster, and creates the bucket if it is missing.
func Open(ctx context.Context, b *bus.Bus, name string, settings *config.Simulated, live LiveGangs) (*Cluster, error) {
	bucket, err := kv.Open(ctx, b, bucketName, bucketShare, 0)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		name:         name,
		nodes:        cluster.VirtualNodes(settings.Nodes),
		nodeIndexes:  map[string]int{},
		keepFinished: settings.KeepFinished,
		bucket:       bucket,
		liveGangs:    live,
	}
	for i, node := range c.nodes {
		c.nodeIndexes[node.Name] = i
	}
	c.trimmer = &bus.Trimmer{Bus: b, Stream: bucket.Stream(), High: trimAbove, Low: trimDownTo, Trim: c.removeOldAttempts}
	return c, nil
}

// Prepare has nothing to do.
func (*Cluster) Prepare(context.Context, cluster.Attempt, []cluster.Member) (gang.Leader, error) {
	return gang.Leader{}, nil
}

// Start stores when and how each member will end.
func (c *Cluster) Start(ctx context.Context, a cluster.Attempt, members []cluster.Member) error {
	fits, err := c.trimmer.Fits(ctx, startBelow)
	if err != nil {
		return err
	}
	if !fits {
		return fmt.Errorf("%s: %w", c.bucket.Stream(), bus.ErrFull)
	}
	if len(members) == 0 {
		return nil
	}
	// The attempt is nearly always new, so the first write does without a read. A conflict shows that the attempt exists.
	created := attempt{}
	created.start(members, time.Now().UTC())
	err = putAttempt(ctx, c.bucket, c.attemptKey(a), created, kv.Version{}, c.keepFinished)
	if !errors.Is(err, kv.ErrConflict) {
		return err
	}
	return updateAttempt(ctx, c.bucket, c.attemptKey(a), c.keepFinished, func(stored attempt, now time.Time) bool {
		return stored.start(members, now)
	})
}

// Stop ends members at once.
func (c *Cluster) Stop(ctx context.Context, a cluster.Attempt, members []cluster.Handle) ([]int, error) {
	err := updateAttempt(ctx, c.bucket, c.attemptKey(a), c.keepFinished, func(stored attempt, now time.Time) bool {
		return stored.stop(members, now)
	})
	return nil, err
}

// Alive lists the members that have not ended.
func (c *Cluster) Alive(ctx context.Context) (map[cluster.Attempt][]cluster.Handle, error) {
	alive := map[cluster.Attempt][]cluster.Handle{}
	err := kv.Scan(ctx, c.bucket, attemptPrefix(c.name)+">", func(key string, stored attempt) error {
		a, ok := c.parseAttemptKey(key)
		if !ok {
			return nil
		}
		delete(alive, a) // a scan may visit a key twice
		for rank, m := range stored {
			if m.endsAfter(time.Now()) {
				alive[a] = append(alive[a], cluster.Handle{Rank: rank, Node: m.Node})
			}
		}
		return nil
	})
	return alive, err
}

// Observe gives each member's status at this moment.
func (c *Cluster) Observe(ctx context.Context, a cluster.Attempt, _ []cluster.Handle) (map[int]gang.Status, error) {
	stored, _, err := kv.Find[attempt](ctx, c.bucket, c.attemptKey(a))
	if err != nil {
		return nil, err
	}
	now := time.Now()
	statuses := make(map[int]gang.Status, len(stored))
	for rank, m := range stored {
		statuses[rank] = m.statusAt(now)
	}
	return statuses, nil
}

// Watch calls changed whenever members of an attempt end. It does not report starts,
// because the observe service learns of those from the gang's bound event.
func (c *Cluster) Watch(ctx context.Context, changed func(cluster.Attempt)) error {
	return kv.Watch(ctx, c.bucket, attemptPrefix(c.name)+">", func(key string, stored attempt) error {
		if a, ok := c.parseAttemptKey(key); ok {
			notifyOfEnds(stored, func() { changed(a) })
		}
		return nil
	})
}

// notifyOfEnds calls notify at once if any member has ended, and again just after each later time at which members end.
func notifyOfEnds(stored attempt, notify func()) {
	anyEnded := false
	scheduled := map[int64]bool{}
	for _, m := range stored {
		remaining := time.Until(m.End.EndedAt)
		if remaining <= 0 {
			anyEnded = true
			continue
		}
		if end := m.End.EndedAt.UnixNano(); !scheduled[end] {
			scheduled[end] = true
			time.AfterFunc(remaining+time.Millisecond, notify)
		}
	}
	if anyEnded {
		notify()
	}
}

// Logs returns nothing, since simulated members write no output.
func (*Cluster) Logs(context.Context, cluster.Attempt, query.LogCursor, int) ([]query.LogChunk, error) {
	return nil, nil
}
