package cluster

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Handle is enough to find a member on its cluster, and says whether the member is to be stopped.
type Handle struct {
	Rank      int
	Node      string
	Namespace string
	// Pod is set if the member is a Pod that Muster did not create.
	Pod gang.Pod
	// Prepared says that the cluster has had the member. If the cluster does not have it now, it is gone.
	Prepared bool
	// Stopping says that the member's gang wants it gone.
	Stopping bool
	// Preempted says that the cause of the stop is a preemption.
	Preempted bool
	// Why puts the cause of the stop into words.
	Why string
}

// Handles returns the record's members on a cluster that have not ended.
func Handles(r *gang.Record, cluster string) []Handle {
	var handles []Handle
	prepared := slices.Contains(r.Prepared, cluster)
	for rank := range r.Members {
		m := &r.Members[rank]
		if m.Cluster != cluster || m.State.Ended() {
			continue
		}
		h := Handle{Rank: rank, Node: m.Node, Namespace: r.Roles[m.Role].Namespace, Pod: m.Pod, Prepared: prepared}
		h.markIfStopping(r, m)
		handles = append(handles, h)
	}
	return handles
}

func (h *Handle) markIfStopping(r *gang.Record, m *gang.Member) {
	switch {
	case r.State == events.StateStopping:
		h.Preempted = r.Reason == events.ReasonPreempted
		h.Why = r.Message
	case m.Preempted:
		h.Preempted = true
		h.Why = "preempted, as a member beyond its gang's minimum"
	case m.Extra && m.Stuck() && m.Pod.UID == "": // somebody else's stuck Pod is left for its owner to mend
		h.Why = "it could not start: " + m.Message
	default:
		return
	}
	h.Stopping = true
}
