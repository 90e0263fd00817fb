package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/muster-scheduler/muster/loadtest/rig"
)

// led are the streams whose leader is worth killing. The empty name is the cluster's own.
var led = []string{
	"", "", "MUSTER_SUBMISSIONS", "MUSTER_CHECKED", "MUSTER_WORK", "MUSTER_EVENTS",
	"KV_MUSTER_GANGS", "KV_MUSTER_INTAKE", "KV_MUSTER_CONTROL", "KV_MUSTER_FINISHED",
}

func (in *Injector) killReplica(ctx context.Context, b *blow) error {
	p := pick(b.random, in.Rig.Replicas)
	p.Lock()
	return b.kill(ctx, p.Name, p)
}

func (in *Injector) killOwner(ctx context.Context, b *blow) error {
	p, target, err := in.lockOwner(ctx, b)
	if err != nil {
		return err
	}
	return b.kill(ctx, target, p)
}

func (in *Injector) pauseOwner(ctx context.Context, b *blow) error {
	p, target, err := in.lockOwner(ctx, b)
	if err != nil {
		return err
	}
	defer p.Unlock()
	b.strike(target)
	p.Pause()
	b.wait(ctx)
	p.Resume()
	return nil
}

func (in *Injector) lockOwner(ctx context.Context, b *blow) (_ *rig.Process, target string, _ error) {
	node := pick(b.random, in.Nodes)
	service, of := pick(b.random, []string{"place", "place", "bind", "observe"}), node.Cluster
	if service == "place" {
		of = node.Pool
	}
	p, err := in.Rig.LockOwner(ctx, service, of)
	if err != nil {
		return nil, "", err
	}
	return p, fmt.Sprintf("%s (owner of %s)", p.Name, of), nil
}

func (in *Injector) killLeader(ctx context.Context, b *blow) error {
	stream := pick(b.random, led)
	p, err := in.Rig.LockLeader(ctx, stream)
	if err != nil {
		return err
	}
	return b.kill(ctx, fmt.Sprintf("%s (leader of %s)", p.Name, cmp.Or(stream, "the cluster")), p)
}

func (in *Injector) killNATS(ctx context.Context, b *blow) error {
	for _, p := range in.Rig.Servers {
		p.Lock()
	}
	return b.kill(ctx, "every server", in.Rig.Servers...)
}

// kill takes locked processes down for a while, and unlocks them.
func (b *blow) kill(ctx context.Context, target string, processes ...*rig.Process) (err error) {
	b.strike(target)
	for _, p := range processes {
		p.Pause() // so that none sees another die
	}
	for _, p := range processes {
		p.Kill()
	}
	b.wait(ctx)
	for _, p := range processes {
		err = errors.Join(err, p.Start())
		p.Unlock()
	}
	return err
}

// restartAll is an upgrade: each process is asked to stop, and is ready again before the next is.
func (in *Injector) restartAll(ctx context.Context, b *blow) error {
	in.restarting.Lock()
	defer in.restarting.Unlock()
	b.strike("every process")
	processes := in.Rig.Processes()
	for _, i := range b.random.Perm(len(processes)) {
		p := processes[i]
		p.Lock()
		err := errors.Join(p.Stop(ctx), p.Start())
		p.Unlock()
		if err == nil {
			err = rig.AwaitReady(ctx, p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
