package lease

import (
	"context"
	"errors"
	"sync"

	"github.com/muster-scheduler/muster/internal/state/kv"
)

// ErrFenced means that the pool has a newer owner.
var ErrFenced = errors.New("another owner has taken the pool")

// Plan is what a pool's owner commits through its [Fence]: a pointer to a struct that embeds [Epoch].
type Plan interface {
	epoch() *uint64
}

// Epoch counts a pool's owners, for a person who inspects the key. The fence itself relies on the key's revision.
type Epoch struct {
	Number uint64 `json:"epoch"`
}

func (e *Epoch) epoch() *uint64 { return &e.Number }

// Fence is one owner's right to decide for a pool.
//
// A lease cannot stop a paused owner from waking and giving away nodes that its
// successor has already filled. So no record moves until the round's plan is
// written by compare-and-set on one key, and a successor's first act is to
// rewrite that key. From then on the old owner can commit nothing, and the only
// decisions it can still apply are those that the successor applies too.
type Fence struct {
	bucket *kv.Bucket
	key    string
	epoch  uint64

	// mu keeps Check from mistaking this owner's own commit for a successor's.
	mu      sync.Mutex
	version kv.Version
}

// Fence shuts out every earlier owner of the pool. It reads their last plan into last,
// which the caller must finish applying before it loads any gang.
func (s *Store) Fence(ctx context.Context, pool string, last Plan) (*Fence, error) {
	key := "plan." + pool
	version, err := s.control.Get(ctx, key, last)
	if err != nil && !errors.Is(err, kv.ErrNotFound) {
		return nil, err
	}
	f := &Fence{bucket: s.control, key: key, epoch: *last.epoch() + 1, version: version}
	return f, f.Commit(ctx, last)
}

// Commit replaces the last plan, which must be wholly applied. After any error,
// the caller must take a new fence.
func (f *Fence) Commit(ctx context.Context, plan Plan) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	*plan.epoch() = f.epoch
	var err error
	f.version, err = f.bucket.Put(ctx, f.key, plan, f.version, 0)
	if errors.Is(err, kv.ErrConflict) {
		return ErrFenced
	}
	return err
}

// Check returns ErrFenced if the pool has a newer owner.
func (f *Fence) Check(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	version, err := f.bucket.Version(ctx, f.key)
	if err == nil && version != f.version {
		return ErrFenced
	}
	return err
}
