package faults

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/testenv"
)

// wholeCluster stands for the JetStream cluster's meta leader in leaderTargets.
const wholeCluster = "the cluster"

// leaderTargets are the streams whose leaders killNATSLeader picks from. The meta leader is listed twice to double its chance.
var leaderTargets = []string{
	wholeCluster, wholeCluster,
	"MUSTER_SUBMISSIONS", "MUSTER_CHECKED", "MUSTER_WORK", "MUSTER_EVENTS",
	"KV_MUSTER_GANGS", "KV_MUSTER_INTAKE", "KV_MUSTER_CONTROL", "KV_MUSTER_FINISHED",
}

// ownerServices are the services that lockOwner picks from. place is listed twice to double its chance.
var ownerServices = []string{"place", "place", "bind", "observe"}

func (in *injection) killReplica(ctx context.Context) error {
	replica := pick(in.random, in.Env.Replicas)
	replica.Lock()
	defer replica.Unlock()
	return in.killAndRestart(ctx, replica.Name, replica)
}

func (in *injection) killOwner(ctx context.Context) error {
	owner, target, err := in.lockOwner(ctx)
	if err != nil {
		return err
	}
	defer owner.Unlock()
	return in.killAndRestart(ctx, target, owner)
}

func (in *injection) pauseOwner(ctx context.Context) error {
	owner, target, err := in.lockOwner(ctx)
	if err != nil {
		return err
	}
	defer owner.Unlock()
	in.begin(target)
	owner.Pause()
	in.hold(ctx)
	owner.Resume()
	return nil
}

// lockOwner picks a pool or a cluster, and returns its present owner locked, with a description for the log.
func (in *injection) lockOwner(ctx context.Context) (owner *testenv.Process, target string, err error) {
	node := pick(in.random, in.Nodes)
	service := pick(in.random, ownerServices)
	owned := node.Cluster
	if service == "place" {
		owned = node.Pool
	}
	if service == "place" && node.Platform == history.Slurm {
		service = "slurm"
	}
	owner, err = in.Env.LockOwner(ctx, service, owned)
	if err != nil {
		return nil, "", err
	}
	return owner, fmt.Sprintf("%s (owner of %s)", owner.Name, owned), nil
}

func (in *injection) killNATSLeader(ctx context.Context) error {
	stream := pick(in.random, leaderTargets)
	leader, err := in.lockLeader(ctx, stream)
	if err != nil {
		return err
	}
	defer leader.Unlock()
	return in.killAndRestart(ctx, fmt.Sprintf("%s (leader of %s)", leader.Name, stream), leader)
}

func (in *injection) lockLeader(ctx context.Context, stream string) (*testenv.Process, error) {
	if stream == wholeCluster {
		return in.Env.LockMetaLeader(ctx)
	}
	return in.Env.LockStreamLeader(ctx, stream)
}

func (in *injection) killAllNATS(ctx context.Context) error {
	for _, server := range in.Env.Servers {
		server.Lock()
		defer server.Unlock()
	}
	return in.killAndRestart(ctx, "every server", in.Env.Servers...)
}

// killAndRestart keeps the processes down for the step's duration. The caller must hold their locks.
func (in *injection) killAndRestart(ctx context.Context, target string, processes ...*testenv.Process) error {
	in.begin(target)
	// All are paused first, so that none can react to the death of another.
	for _, process := range processes {
		process.Pause()
	}
	for _, process := range processes {
		process.Kill()
	}
	in.hold(ctx)
	var errs []error
	for _, process := range processes {
		errs = append(errs, process.Start())
	}
	return errors.Join(errs...)
}

// rollingRestart imitates an upgrade. It stops and starts the processes in a random order, and each is ready before the next stops.
func (in *injection) rollingRestart(ctx context.Context) error {
	in.rollingRestartMu.Lock()
	defer in.rollingRestartMu.Unlock()
	in.begin("every process")
	processes := in.Env.Processes()
	order := in.random.Perm(len(processes))
	for _, i := range order {
		if err := restart(ctx, processes[i]); err != nil {
			return err
		}
		if err := testenv.AwaitReady(ctx, processes[i]); err != nil {
			return err
		}
	}
	return nil
}

func restart(ctx context.Context, process *testenv.Process) error {
	process.Lock()
	defer process.Unlock()
	stopErr := process.Stop(ctx)
	startErr := process.Start()
	return errors.Join(stopErr, startErr)
}
