package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/internal/cluster"
)

// An owner gives a cluster up after this many probes in a row have failed.
const (
	probeEvery = 2 * time.Second
	maxMisses  = 3
)

// ErrUnreachable ends a term of owning a cluster that has stopped answering.
var ErrUnreachable = errors.New("cannot reach the cluster")

// OwnCluster is [Env.Own] for a cluster. It holds the lease only while the cluster
// answers. So a replica that can reach it takes over, and if none can, it is silent.
func (e *Env) OwnCluster(name string, own Loop) Loop {
	shared, ok := e.Clusters[name].(cluster.Shared)
	if !ok {
		return e.Own(name, own)
	}
	e.Telemetry.Lease(e.Name, name) // it shows as unowned from the start
	reach := func(ctx context.Context) error {
		if err := shared.Reach(ctx); err != nil {
			return fmt.Errorf("%w %s: %w", ErrUnreachable, name, err)
		}
		return nil
	}
	return func(ctx context.Context) error {
		if err := reach(ctx); err != nil {
			pause(ctx, probeEvery/2)
			return err
		}
		return e.Own(name, func(ctx context.Context) error {
			ctx, resign := context.WithCancelCause(ctx)
			go func() {
				for misses := 0; pause(ctx, probeEvery); {
					if err := reach(ctx); err == nil {
						misses = 0
					} else if misses++; misses == maxMisses {
						resign(err)
					}
				}
			}()
			resign(own(ctx))
			return context.Cause(ctx)
		})(ctx)
	}
}
