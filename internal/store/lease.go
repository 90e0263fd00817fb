package store

import (
	"context"
	"errors"
	"time"

	"github.com/muster-scheduler/muster/internal/kv"
)

const (
	leaseTTL   = 3 * time.Second
	leaseRenew = leaseTTL / 4
)

// ErrLeaseLost means that a lease ran out, and another holder may have it.
var ErrLeaseLost = errors.New("the lease was lost")

func leaseKey(service, subject string) string { return "lease." + service + "." + subject }

// Own waits for a service's lease on a pool or cluster, and runs own for as long
// as it keeps it. A holder takes back its own lease at once.
//
// A lease is no fence: an owner that was paused goes on for a moment beside its
// successor. It only keeps replicas from doing the same work.
func (s *Store) Own(ctx context.Context, service, subject, holder string, own func(context.Context) error) error {
	key := leaseKey(service, subject)
	version, err := s.acquire(ctx, key, holder)
	if err != nil {
		return err
	}
	owning, stop := context.WithCancelCause(ctx)
	done := make(chan error, 1)
	go func() { done <- own(owning) }()

	renew := time.NewTicker(leaseRenew)
	defer renew.Stop()
	for {
		select {
		case err := <-done:
			stop(err)
			release, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			_ = s.control.Delete(release, key, version) // or it expires
			cancel()
			return context.Cause(owning)
		case <-renew.C:
			// While NATS is away nobody else can take the lease, so keep trying.
			if renewed, err := s.control.Put(owning, key, holder, version, leaseTTL); err == nil {
				version = renewed
			} else if errors.Is(err, ErrConflict) {
				stop(ErrLeaseLost)
			}
		}
	}
}

func (s *Store) acquire(ctx context.Context, key, holder string) (kv.Version, error) {
	for {
		current, version, err := kv.Find[string](ctx, s.control, key)
		if err != nil {
			return version, err
		}
		if current == "" || current == holder {
			if version, err = s.control.Put(ctx, key, holder, version, leaseTTL); !errors.Is(err, ErrConflict) {
				return version, err
			}
		}
		select {
		case <-ctx.Done():
			return version, ctx.Err()
		case <-time.After(leaseRenew / 2):
		}
	}
}

// Owned reports whether anybody holds a service's lease on a pool or cluster.
func (s *Store) Owned(ctx context.Context, service, subject string) (bool, error) {
	holder, _, err := kv.Find[string](ctx, s.control, leaseKey(service, subject))
	return holder != "", err
}
