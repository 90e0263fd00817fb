package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/internal/cluster"
)

// An owner gives a remote cluster up after maxFailedPings in a row.
const (
	pingEvery      = 2 * time.Second
	maxFailedPings = 3
)

// ErrUnreachable ends the ownership of a cluster that has stopped answering.
var ErrUnreachable = errors.New("cannot reach the cluster")

// OwnCluster is [Env.Own] for a cluster. It has the lease on a remote cluster only while that answers.
// So a replica that can reach the cluster takes over, and if none can, the cluster is silent.
func (e *Env) OwnCluster(name string, own Loop) Loop {
	remote, isRemote := e.Clusters[name].(cluster.Remote)
	if !isRemote {
		return e.Own(name, own)
	}
	ping := func(ctx context.Context) error {
		if err := remote.Ping(ctx); err != nil {
			return fmt.Errorf("%w %s: %w", ErrUnreachable, name, err)
		}
		return nil
	}
	ownWhileReachable := e.Own(name, func(ctx context.Context) error {
		ctx, resign := context.WithCancelCause(ctx)
		go func() { resign(pingUntilUnreachable(ctx, ping)) }()
		resign(own(ctx))
		return context.Cause(ctx)
	})
	return func(ctx context.Context) error {
		if err := ping(ctx); err != nil {
			sleep(ctx, pingEvery/2)
			return err
		}
		return ownWhileReachable(ctx)
	}
}

func pingUntilUnreachable(ctx context.Context, ping func(context.Context) error) error {
	failures := 0
	for {
		sleep(ctx, pingEvery)
		if err := ctx.Err(); err != nil {
			return err
		}
		err := ping(ctx)
		if err == nil {
			failures = 0
			continue
		}
		failures++
		if failures == maxFailedPings {
			return err
		}
	}
}
