package store

import (
	"context"
	"errors"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// ErrFenced means that the pool has a newer owner.
var ErrFenced = errors.New("another owner has taken the pool")

// Plan is one round's decisions for a pool.
type Plan struct {
	Places  []gang.Command[gang.Place]        `json:"places,omitempty"`
	Joiners []gang.Command[gang.PlaceJoiners] `json:"seats,omitempty"`
	Waits   []gang.Command[gang.Wait]         `json:"waits,omitempty"`
	// Nominations are all the preemptions under way, not only this round's. So nobody
	// is preempted but in a commit that also holds the preemptor's room.
	Nominations []placement.Nomination `json:"claims,omitempty"`
}

type storedPlan struct {
	// Epoch counts the owners, for whoever inspects the key. The key's revision is what fences.
	Epoch uint64 `json:"epoch"`
	Plan
}

// Fence is one owner's right to decide for a pool.
//
// A lease cannot stop a paused owner from waking and giving away nodes that its
// successor has already filled. So no record moves until the round's plan is
// written by compare-and-set on one key, and a successor's first act is to
// rewrite that key. From then on the old owner can commit nothing, and the only
// decisions it can still apply are those that the successor applies too.
type Fence struct {
	bucket  *kv.Bucket
	key     string
	epoch   uint64
	version kv.Version
}

// Fence shuts out every earlier owner of the pool. It returns their last plan,
// which the caller must finish applying before it loads any gang.
func (s *Store) Fence(ctx context.Context, pool string) (*Fence, Plan, error) {
	f := &Fence{bucket: s.control, key: "plan." + pool}
	last, version, err := kv.Find[storedPlan](ctx, f.bucket, f.key)
	if err != nil {
		return nil, Plan{}, err
	}
	f.epoch, f.version = last.Epoch+1, version
	return f, last.Plan, f.Commit(ctx, last.Plan)
}

// Commit replaces the last plan, which must be wholly applied. After any error
// the fence is spent.
func (f *Fence) Commit(ctx context.Context, plan Plan) (err error) {
	f.version, err = f.bucket.Put(ctx, f.key, storedPlan{Epoch: f.epoch, Plan: plan}, f.version, 0)
	if errors.Is(err, ErrConflict) {
		return ErrFenced
	}
	return err
}

// Check returns ErrFenced if the pool has a newer owner.
func (f *Fence) Check(ctx context.Context) error {
	version, err := f.bucket.Version(ctx, f.key)
	if err == nil && version != f.version {
		return ErrFenced
	}
	return err
}
