package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-scheduler/muster/internal/gang"
)

// Strays are the members that still live though their gangs' records have given
// them up, as happens when a lost cluster returns.
func Strays(ctx context.Context, c Cluster, live Live) (map[Attempt][]Handle, error) {
	alive, err := c.Alive(ctx)
	if err != nil {
		return nil, err
	}
	strays := map[Attempt][]Handle{}
	for a, members := range alive {
		r, err := live(ctx, a.Ref)
		if err != nil {
			return nil, err
		}
		if members = slices.DeleteFunc(members, heldBy(&r, a)); len(members) == 0 {
			continue
		}
		// One that ended between the two looks is no stray.
		statuses, err := c.Observe(ctx, a, members)
		if err != nil {
			return nil, err
		}
		for _, m := range members {
			if status, known := statuses[m.Rank]; known && !status.State.Ended() {
				m.Stopping = true
				strays[a] = append(strays[a], m)
			}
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
