package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/muster-scheduler/muster/internal/cluster"
)

// ForEachMember runs one step of a start for each member, concurrently, within [Client.Writes].
//
// If any step returns a [PermanentError], the result is the [cluster.StartFailures] of those members, in
// rank order. No more steps begin after any other error, or after the failure of a member that the start needs.
func (c *Client) ForEachMember(ctx context.Context, members []cluster.Member, step func(cluster.Member) error) error {
	var (
		mu       sync.Mutex
		failures cluster.StartFailures
		aborted  atomic.Bool
	)
	err := c.Writes.ForEach(ctx, len(members), func(i int) error {
		if aborted.Load() {
			return nil
		}
		m := members[i]
		err := step(m)
		if err == nil {
			return nil
		}
		permanent, ok := errors.AsType[PermanentError](err)
		if !ok {
			aborted.Store(true)
			return err
		}
		if FailureUndoesStart(m) {
			aborted.Store(true)
		}
		mu.Lock()
		defer mu.Unlock()
		failures = append(failures, cluster.StartFailure{Rank: m.Rank, Why: permanent.Message, Race: permanent.Race})
		return nil
	})
	if len(failures) == 0 {
		return err
	}
	slices.SortFunc(failures, func(a, b cluster.StartFailure) int { return cmp.Compare(a.Rank, b.Rank) })
	return failures
}

// FailureUndoesStart reports whether the gang's start is undone if the member cannot start.
// A gang goes on without an extra, and without a joiner.
func FailureUndoesStart(m cluster.Member) bool {
	return !m.Extra && !m.Record.FullyBound()
}
