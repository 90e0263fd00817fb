package faults

import (
	"context"
	"sync"
)

// Daemon is the API server or slurmctld.
type Daemon interface {
	sync.Locker
	// Kill sends SIGKILL, and returns once the daemon has exited.
	Kill(context.Context) error
	// Restart returns once the daemon answers again.
	Restart(context.Context) error
}

func (in *injection) killAPIServer(ctx context.Context) error {
	return in.killDaemon(ctx, "kube-apiserver", in.APIServer)
}

func (in *injection) killSlurmctld(ctx context.Context) error {
	return in.killDaemon(ctx, "slurmctld", in.Slurmctld)
}

func (in *injection) killDaemon(ctx context.Context, name string, daemon Daemon) error {
	daemon.Lock()
	defer daemon.Unlock()
	in.begin(name)
	if err := daemon.Kill(ctx); err != nil {
		return err
	}
	in.hold(ctx)
	// Even after an interruption the daemon must come back, since Slurm needs slurmctld in order to end its jobs.
	return daemon.Restart(context.WithoutCancel(ctx))
}
