package testenv

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/loadtest/wait"
)

var errNoMatch = errors.New("no unlocked process has that role")

// LockOwner waits until a replica of the service owns the pool or cluster, and returns that replica locked.
func (e *Env) LockOwner(ctx context.Context, service, poolOrCluster string) (*Process, error) {
	what := fmt.Sprintf("%s's owner of %s", service, poolOrCluster)
	return e.lockMatching(ctx, service, what, func(ctx context.Context, replica *Process) bool {
		metrics, err := replica.Scrape(ctx)
		return err == nil && slices.Contains(metrics.LeasesHeld(), poolOrCluster)
	})
}

// LockMetaLeader waits until a server leads the JetStream cluster, and returns that server locked.
func (e *Env) LockMetaLeader(ctx context.Context) (*Process, error) {
	return e.lockMatching(ctx, NATS, "a meta leader", func(ctx context.Context, server *Process) bool {
		metrics, err := server.Scrape(ctx)
		return err == nil && metrics.Sum(metaLeaderMetric) == 1
	})
}

// LockStreamLeader waits until a server leads the stream, and returns that server locked.
func (e *Env) LockStreamLeader(ctx context.Context, streamName string) (*Process, error) {
	return e.lockMatching(ctx, NATS, "a leader of "+streamName, func(ctx context.Context, server *Process) bool {
		stream, err := e.JS.Stream(ctx, streamName)
		if err != nil {
			return false
		}
		cluster := stream.CachedInfo().Cluster
		return cluster != nil && cluster.Leader == server.Name
	})
}

// lockMatching waits until a process of the service matches, and returns that process locked. It skips a process that
// another fault has locked: that process may be down or paused, and will have lost its role by the time it is unlocked.
func (e *Env) lockMatching(ctx context.Context, service, what string, matches func(context.Context, *Process) bool) (*Process, error) {
	return wait.ForValue(ctx, what, func(ctx context.Context) (*Process, error) {
		for _, process := range e.ProcessesOf(service) {
			locked := process.TryLock()
			if !locked {
				continue
			}
			if matches(ctx, process) {
				return process, nil
			}
			process.Unlock()
		}
		return nil, errNoMatch
	})
}
