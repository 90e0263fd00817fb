package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

var errNobody = errors.New("no process that is free to take has that part")

// LockOwner waits until a replica of the service owns the pool or cluster, and locks it.
func (r *Rig) LockOwner(ctx context.Context, service, of string) (*Process, error) {
	return r.lock(ctx, service, fmt.Sprintf("%s's owner of %s", service, of), func(ctx context.Context, p *Process) bool {
		metrics, err := p.Metrics(ctx)
		return err == nil && slices.Contains(metrics.Owns(), of)
	})
}

// LockLeader waits until a server leads the stream, or the cluster if stream is empty, and locks it.
func (r *Rig) LockLeader(ctx context.Context, stream string) (*Process, error) {
	if stream == "" {
		return r.lock(ctx, NATS, "a meta leader", func(ctx context.Context, p *Process) bool {
			metrics, err := p.Metrics(ctx)
			return err == nil && metrics.Sum(metaLeader) == 1
		})
	}
	return r.lock(ctx, NATS, "a leader of "+stream, func(ctx context.Context, p *Process) bool {
		s, err := r.JS.Stream(ctx, stream)
		return err == nil && s.CachedInfo().Cluster != nil && s.CachedInfo().Cluster.Leader == p.Name
	})
}

// lock passes over a process that is locked: it may be down or paused, and will have lost its part by the time it is free.
func (r *Rig) lock(ctx context.Context, service, what string, is func(context.Context, *Process) bool) (found *Process, err error) {
	err = Await(ctx, what, func(ctx context.Context) error {
		for _, p := range r.Of(service) {
			if !p.TryLock() {
				continue
			}
			if is(ctx, p) {
				found = p
				return nil
			}
			p.Unlock()
		}
		return errNobody
	})
	return found, err
}
