// Package lease gives each pool and cluster one owner among a service's replicas.
//
// A lease only keeps replicas from doing the same work: an owner that was paused can run on for a moment
// beside its successor. Where that would be unsafe, the owner also takes a [Fence].
package lease

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

const (
	leaseTTL      = 3 * time.Second
	renewInterval = leaseTTL / 4
	pollInterval  = renewInterval / 3
	// handoverDelay is the time that a holder gets to notice that its lease has been taken over, and to stop.
	handoverDelay = 2 * renewInterval
	// takeoverBackoff is how long a replica whose term has failed does not take that lease from another
	// replica. Otherwise a replica that always fails would keep displacing one that works.
	takeoverBackoff = time.Minute
	// takeoverMargin is how many more leases than this replica a holder must have for one of them to be taken over.
	takeoverMargin = 2
	releaseTimeout = time.Second
)

// ErrLost means that a lease has expired or been taken over, so another replica may hold it.
var ErrLost = errors.New("the lease was lost")

// Store stores leases and plans. It is safe for concurrent use, by any number of processes.
type Store struct {
	control *kv.Bucket
	// replicas has a *replica for each service, by the service's name.
	replicas sync.Map
}

// New returns a store that uses the control bucket.
func New(control *kv.Bucket) *Store { return &Store{control: control} }

func leaseKey(service, subject string) string { return "lease." + service + "." + subject }

// storedLease is the value of a lease's key.
type storedLease struct {
	Holder string `json:"holder"`
	// Holds is how many of the service's leases the holder has.
	Holds int32 `json:"holds"`
}

// replica is what this process knows about its own leases for one service.
type replica struct {
	// holds is how many of the service's leases this process has.
	holds atomic.Int32
	// takeover is held from the decision to take a lease over until the handover has ended.
	// With one takeover at a time, each is decided on current counts.
	takeover sync.Mutex
	// failedAt has, by key, the time at which this process's last term failed.
	failedAt sync.Map
}

func (s *Store) replicaOf(service string) *replica {
	found, _ := s.replicas.LoadOrStore(service, new(replica))
	r, _ := found.(*replica)
	return r
}

// mayTakeOver reports whether this replica should take a lease from its live holder.
func (r *replica) mayTakeOver(key string, current storedLease) bool {
	stored, _ := r.failedAt.Load(key)
	failedAt, _ := stored.(time.Time)
	return current.Holds >= r.holds.Load()+takeoverMargin && time.Since(failedAt) > takeoverBackoff
}

// Owned reports whether any replica holds a service's lease on a pool or cluster.
func (s *Store) Owned(ctx context.Context, service, subject string) (bool, error) {
	current, _, err := kv.Find[storedLease](ctx, s.control, leaseKey(service, subject))
	return current.Holder != "", err
}

// Own waits for a service's lease on a pool or cluster, and calls own. It cancels own's context if it loses the lease,
// and releases the lease when own returns. A holder that finds its own name in the lease takes it back at once.
//
// Leases spread over the replicas, because a replica takes one over from any holder that has at least two more than itself.
func (s *Store) Own(ctx context.Context, service, subject, holder string, own func(context.Context) error) error {
	t := &term{bucket: s.control, replica: s.replicaOf(service), key: leaseKey(service, subject), holder: holder}
	if err := t.acquire(ctx); err != nil {
		return err
	}
	defer t.replica.holds.Add(-1)
	err := t.runWhileRenewing(ctx, own)
	if !errors.Is(err, ErrLost) {
		t.replica.failedAt.Store(t.key, time.Now())
	}
	t.release(ctx)
	return err
}

// term is one period in which this process holds one lease.
type term struct {
	bucket      *kv.Bucket
	replica     *replica
	key, holder string
	version     kv.Version
	// tookOver is true if the lease was taken from a live holder.
	tookOver bool
}

// acquire waits until it has the lease. If it takes the lease over, it leaves replica.takeover locked.
func (t *term) acquire(ctx context.Context) error {
	for ctx.Err() == nil {
		acquired, err := t.tryAcquire(ctx)
		if acquired || err != nil {
			return err
		}
		_ = bus.Sleep(ctx, pollInterval)
	}
	return ctx.Err()
}

func (t *term) tryAcquire(ctx context.Context) (bool, error) {
	current, version, err := kv.Find[storedLease](ctx, t.bucket, t.key)
	if err != nil {
		return false, err
	}
	heldByAnother := current.Holder != "" && current.Holder != t.holder
	if heldByAnother {
		if !t.replica.mayTakeOver(t.key, current) {
			return false, nil
		}
		locked := t.replica.takeover.TryLock()
		if !locked {
			return false, nil
		}
	}

	holds := t.replica.holds.Add(1)
	t.version, err = t.bucket.Put(ctx, t.key, storedLease{Holder: t.holder, Holds: holds}, version, leaseTTL)
	if err != nil {
		t.replica.holds.Add(-1)
		if heldByAnother {
			t.replica.takeover.Unlock()
		}
		return false, kv.IgnoreConflict(err)
	}
	t.tookOver = heldByAnother
	return true, nil
}

// runWhileRenewing calls own, and renews the lease until own returns.
func (t *term) runWhileRenewing(ctx context.Context, own func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	done := make(chan error, 1)
	go func() {
		if t.tookOver {
			_ = bus.Sleep(ctx, handoverDelay)
			t.replica.takeover.Unlock()
		}
		done <- own(ctx)
	}()

	ticker := time.NewTicker(renewInterval)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			err = cmp.Or(context.Cause(ctx), err)
			stop(err)
			return err
		case <-ticker.C:
			lost := t.renew(ctx)
			if lost {
				stop(ErrLost)
			}
		}
	}
}

// renew extends the lease, and reports whether it is certainly lost. Any other
// failure is ignored: while NATS is unreachable, no other replica can take the lease.
func (t *term) renew(ctx context.Context) (lost bool) {
	ctx, cancel := context.WithTimeout(ctx, renewInterval)
	defer cancel()
	renewed, err := t.bucket.Put(ctx, t.key, storedLease{Holder: t.holder, Holds: t.replica.holds.Load()}, t.version, leaseTTL)
	if err == nil {
		t.version = renewed
		return false
	}
	if !errors.Is(err, kv.ErrConflict) {
		return false
	}
	// The conflict may be with an earlier renewal that was stored but not acknowledged.
	current, version, err := kv.Find[storedLease](ctx, t.bucket, t.key)
	if err != nil {
		return false
	}
	if current.Holder != t.holder {
		return true
	}
	t.version = version
	return false
}

// release deletes the lease, even if ctx has ended. If that fails, the lease expires.
func (t *term) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	_ = t.bucket.Delete(ctx, t.key, t.version)
}
