// Package lease gives each pool and cluster one owner among a service's replicas, and fences out a pool's earlier owners.
package lease

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-scheduler/muster/internal/state/kv"
)

// Store is safe for concurrent use, by any number of processes.
type Store struct {
	control  *kv.Bucket
	replicas sync.Map // service -> *replica
}

// New returns the store that lives in the control bucket.
func New(control *kv.Bucket) *Store { return &Store{control: control} }

const (
	leaseTTL   = 3 * time.Second
	leaseRenew = leaseTTL / 4
	leasePoll  = leaseRenew / 3
	// handover is how long a holder is given to see that its lease was taken, and stop.
	handover = 2 * leaseRenew
	// modesty is how long a replica whose term has ended takes nothing from another,
	// so that one which always fails does not keep unseating one that works.
	modesty = time.Minute
)

// ErrLost means that a lease ran out or was taken, and another holder may have it.
var ErrLost = errors.New("the lease was lost")

func leaseKey(service, subject string) string { return "lease." + service + "." + subject }

type holding struct {
	Holder string `json:"holder"`
	// Holds is how many of the service's leases the holder has.
	Holds int32 `json:"holds"`
}

// replica is this process's part in one service.
type replica struct {
	holds atomic.Int32
	// taking keeps it to one handover at a time, so that each goes by fresh counts.
	taking sync.Mutex
	failed sync.Map // key -> when its last term failed
}

func (s *Store) replica(service string) *replica {
	found, _ := s.replicas.LoadOrStore(service, new(replica))
	r, _ := found.(*replica)
	return r
}

// Own waits for a service's lease on a pool or cluster, and runs own for as long
// as it keeps it. A holder takes back its own lease at once. Leases spread, because
// a replica takes one from any other that holds at least two more than it does.
//
// A lease is no fence: an owner that was paused goes on for a moment beside its
// successor. It only keeps replicas from doing the same work.
func (s *Store) Own(ctx context.Context, service, subject, holder string, own func(context.Context) error) error {
	key, me := leaseKey(service, subject), s.replica(service)
	version, taken, err := s.acquire(ctx, me, key, holder)
	if err != nil {
		return err
	}
	defer me.holds.Add(-1)
	owning, stop := context.WithCancelCause(ctx)
	done := make(chan error, 1)
	go func() {
		if taken {
			sleep(owning, handover)
			me.taking.Unlock()
		}
		done <- own(owning)
	}()

	renew := time.NewTicker(leaseRenew)
	defer renew.Stop()
	for {
		select {
		case err := <-done:
			err = cmp.Or(context.Cause(owning), err)
			stop(err)
			if !errors.Is(err, ErrLost) {
				me.failed.Store(key, time.Now())
			}
			release, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			_ = s.control.Delete(release, key, version) // or it expires
			cancel()
			return err
		case <-renew.C:
			version, err = s.renew(owning, key, holding{holder, me.holds.Load()}, version)
			if err != nil {
				stop(err)
			}
		}
	}
}

// renew has no error but ErrLost: while NATS is away, nobody else can take the lease.
func (s *Store) renew(ctx context.Context, key string, mine holding, version kv.Version) (kv.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseRenew)
	defer cancel()
	renewed, err := s.control.Put(ctx, key, mine, version, leaseTTL)
	if err == nil {
		return renewed, nil
	} else if !errors.Is(err, kv.ErrConflict) {
		return version, nil
	}
	// An earlier renewal may have landed unacknowledged.
	if current, newest, err := kv.Find[holding](ctx, s.control, key); err == nil && current.Holder != mine.Holder {
		return version, ErrLost
	} else if err == nil {
		version = newest
	}
	return version, nil
}

// acquire reports whether it took the lease from a live holder. Then it leaves me.taking locked.
func (s *Store) acquire(ctx context.Context, me *replica, key, holder string) (_ kv.Version, taken bool, _ error) {
	for ; ctx.Err() == nil; sleep(ctx, leasePoll) {
		current, version, err := kv.Find[holding](ctx, s.control, key)
		if err != nil {
			return version, false, err
		}
		taken = current.Holder != "" && current.Holder != holder
		if taken && !me.mayTake(key, current) {
			continue
		}
		version, err = s.control.Put(ctx, key, holding{holder, me.holds.Add(1)}, version, leaseTTL)
		if err == nil {
			return version, taken, nil
		}
		me.holds.Add(-1)
		if taken {
			me.taking.Unlock()
		}
		if !errors.Is(err, kv.ErrConflict) {
			return version, false, err
		}
	}
	return kv.Version{}, false, ctx.Err()
}

func (r *replica) mayTake(key string, from holding) bool {
	stored, _ := r.failed.Load(key)
	failed, _ := stored.(time.Time)
	return from.Holds >= r.holds.Load()+2 && time.Since(failed) > modesty && r.taking.TryLock()
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// Owned reports whether anybody holds a service's lease on a pool or cluster.
func (s *Store) Owned(ctx context.Context, service, subject string) (bool, error) {
	current, _, err := kv.Find[holding](ctx, s.control, leaseKey(service, subject))
	return current.Holder != "", err
}
