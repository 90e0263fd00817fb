package cluster

import (
	"context"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Strays returns those of an attempt's live members that the gang's record does not have. The record
// is the zero one for a gang that the store does not know.
//
// A stray is marked Stopping if its gang has given it up, as when a lost cluster returns.
// Any other stray is to be left running: the store may have gone back to an older copy.
//
// If the cluster cannot say whether they still live, Strays returns them all, none of them Stopping, with the error.
func Strays(ctx context.Context, c Cluster, r *gang.Record, a Attempt, alive []Handle) ([]Handle, error) {
	unrecorded := slices.DeleteFunc(slices.Clone(alive), recordedIn(r, a))
	if len(unrecorded) == 0 {
		return nil, nil
	}
	// A member that ended after the list was made, and before the record was read, is no stray.
	statuses, err := c.Observe(ctx, a, unrecorded)
	if err != nil {
		return unrecorded, err
	}
	var strays []Handle
	for _, m := range unrecorded {
		status, known := statuses[m.Rank]
		if !known || status.State.Ended() {
			continue
		}
		neverBound := m.Node == "" // it has never run, and never will
		if neverBound || r.GaveUp(a.Number, m.Rank, m.Pod.UID) {
			m.Stopping = true
			m.Why = "its gang has given it up"
		}
		strays = append(strays, m)
	}
	return strays, nil
}

// recordedIn returns a function that reports whether the record has a member of the attempt as live.
func recordedIn(r *gang.Record, a Attempt) func(Handle) bool {
	if r.Attempt != a.Number || !r.HoldsRoom() {
		return func(Handle) bool { return false }
	}
	podUIDs := r.LivePodUIDs()
	return func(h Handle) bool {
		if h.Pod.UID != "" {
			return podUIDs[h.Pod.UID] // its rank may have changed
		}
		if h.Rank < 0 || h.Rank >= len(r.Members) {
			return false
		}
		m := &r.Members[h.Rank]
		sameNamespace := h.Namespace == "" || h.Namespace == r.Roles[m.Role].Namespace
		return m.Pod.UID == "" && !m.State.Ended() && sameNamespace
	}
}
