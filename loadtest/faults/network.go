package faults

import (
	"context"

	"github.com/muster-scheduler/muster/loadtest/rig"
)

// reset breaks the connections of one replica, of one service, or of all.
func (in *Injector) reset(_ context.Context, b *blow) error {
	p := pick(b.random, in.Rig.Replicas)
	target, replicas := p.Name, []*rig.Process{p}
	switch b.random.IntN(6) {
	case 0:
		target, replicas = "every replica", in.Rig.Replicas
	case 1, 2:
		target, replicas = "every "+p.Service, in.Rig.Of(p.Service)
	}
	b.strike(target)
	for _, p := range replicas {
		p.Proxy.Reset()
	}
	return nil
}

// blackHole cuts a replica off in silence. Half of them are owners, whose late writes can do most harm.
func (in *Injector) blackHole(ctx context.Context, b *blow) (err error) {
	p := pick(b.random, in.Rig.Replicas)
	target := p.Name
	if b.random.IntN(2) == 0 {
		p.Lock()
	} else if p, target, err = in.lockOwner(ctx, b); err != nil {
		return err
	}
	defer p.Unlock()
	b.strike(target)
	heal := p.Proxy.BlackHole()
	b.wait(ctx)
	heal()
	return nil
}
