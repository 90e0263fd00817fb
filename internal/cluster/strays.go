package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Records are those of gangs, live or finished. The zero record is that of a gang that the store does not know.
type Records func(context.Context, gang.Ref) (gang.Record, error)

// Strays are the members that live though no record holds them.
//
// Those that are Stopping were given up by their gang, as when a lost cluster returns.
// The others are left running: the store may have gone back to an older copy.
func Strays(ctx context.Context, c Cluster, records Records) (map[Attempt][]Handle, error) {
	alive, err := c.Alive(ctx)
	if err != nil {
		return nil, err
	}
	strays := map[Attempt][]Handle{}
	for a, members := range alive {
		r, err := records(ctx, a.Ref)
		if err != nil {
			return nil, err
		}
		members = slices.DeleteFunc(members, heldBy(&r, a))
		if len(members) == 0 {
			continue
		}
		// One that ended between the two looks is no stray.
		statuses, err := c.Observe(ctx, a, members)
		if err != nil {
			return nil, err
		}
		for _, m := range members {
			if status, known := statuses[m.Rank]; !known || status.State.Ended() {
				continue
			}
			// One that has no node has never run, and never will.
			if m.Node == "" || r.GaveUp(a.Number, m.Rank, m.Pod.UID) {
				m.Stopping, m.Why = true, "its gang has given it up"
			}
			strays[a] = append(strays[a], m)
		}
	}
	return strays, nil
}

// heldBy goes by an adopted member's Pod, since its rank may have changed.
func heldBy(r *gang.Record, a Attempt) func(Handle) bool {
	namespaces, pods := map[int]string{}, map[string]bool{}
	for rank := range r.Members {
		if m := &r.Members[rank]; r.Attempt == a.Number && r.HoldsRoom() && !m.State.Ended() {
			namespaces[rank], pods[m.Pod.UID] = r.Roles[m.Role].Namespace, true
		}
	}
	return func(h Handle) bool {
		namespace, held := namespaces[h.Rank]
		return pods[h.Pod.UID] && (h.Pod.UID != "" || held && cmp.Or(h.Namespace, namespace) == namespace)
	}
}
