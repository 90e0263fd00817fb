package faults

import (
	"context"

	"github.com/muster-scheduler/muster/loadtest/testenv"
)

// resetConnections breaks the connections of one replica, of one service, or of all replicas.
func (in *injection) resetConnections(context.Context) error {
	replicas, target := in.pickReplicasToReset()
	in.begin(target)
	for _, replica := range replicas {
		replica.Proxy.Reset()
	}
	return nil
}

func (in *injection) pickReplicasToReset() (replicas []*testenv.Process, target string) {
	replica := pick(in.random, in.Env.Replicas)
	roll := in.random.IntN(6)
	switch roll {
	case 0:
		return in.Env.Replicas, "every replica"
	case 1, 2:
		return in.Env.ProcessesOf(replica.Service), "every " + replica.Service
	default:
		return []*testenv.Process{replica}, replica.Name
	}
}

// blackHole cuts a replica off from NATS without telling either end.
func (in *injection) blackHole(ctx context.Context) error {
	replica, target, err := in.lockReplicaOrOwner(ctx)
	if err != nil {
		return err
	}
	defer replica.Unlock()
	in.begin(target)
	heal := replica.Proxy.BlackHole()
	in.hold(ctx)
	heal()
	return nil
}

// lockReplicaOrOwner picks an owner half of the time, because an owner's late writes can do the most harm.
func (in *injection) lockReplicaOrOwner(ctx context.Context) (replica *testenv.Process, target string, err error) {
	replica = pick(in.random, in.Env.Replicas)
	wantOwner := in.random.IntN(2) == 1
	if wantOwner {
		return in.lockOwner(ctx)
	}
	replica.Lock()
	return replica, replica.Name, nil
}
