package gang

import (
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// WaitingPods is what the Pods of a waiting workload must show to autoscalers.
type WaitingPods struct {
	// Counts has, by role, how many pending Pods could start if there were room. It is left out if those are the needed Pods, or all joiners.
	Counts []int `json:"counts,omitempty"`
	// BeyondHeadroom says that the queue's limits would keep all the Pods waiting even then, but for any in Counts.
	BeyondHeadroom bool `json:"beyondHeadroom,omitempty"`
	// Nominated is the room that is held for the Pods while their victims stop.
	Nominated []Slot `json:"nominated,omitempty"`
}

// Equal reports whether the two would have the Pods show the same.
func (p WaitingPods) Equal(other WaitingPods) bool {
	return p.BeyondHeadroom == other.BeyondHeadroom && slices.Equal(p.Counts, other.Counts) && slices.Equal(p.Nominated, other.Nominated)
}

// MoreNodesWouldHelp reports whether a gang that waits for this reason lacks only nodes.
func MoreNodesWouldHelp(reason events.Reason) bool {
	switch reason {
	case events.ReasonInsufficientResources, events.ReasonRoomReserved, events.ReasonNeverFits, events.ReasonNoNodes,
		events.ReasonNoMatchingNodes, events.ReasonTopologyLabelMissing, events.ReasonNodesAvoided:
		return true
	default:
		return false
	}
}

// podsWait returns why a workload's pending Pods wait for the pool's owner. It is the zero Wait if they do not.
func (r *Record) podsWait() Wait {
	switch {
	case r.InLine():
		return Wait{Reason: r.Reason, Pods: r.WaitingPods}
	case len(r.Joiners()) > 0:
		return r.JoinWait
	default:
		return Wait{}
	}
}

// PodsLackingNodes returns the pending Pods that more nodes would let start. On a Slurm pool
// there are none, since a new node is of no use there until Slurm's operator has added it.
func (r *Record) PodsLackingNodes() []RosterPod {
	wait := r.podsWait()
	if r.Placeholder != nil || !MoreNodesWouldHelp(wait.Reason) {
		return nil
	}
	isTiedToNodes := func(pod RosterPod) bool { return r.Roles[pod.Role].Needs.NamesItsNodes() }
	return slices.DeleteFunc(r.podsThatCouldStart(wait.Pods), isTiedToNodes)
}

func (r *Record) podsThatCouldStart(waiting WaitingPods) []RosterPod {
	var counts []int
	switch {
	case waiting.Counts != nil || waiting.BeyondHeadroom:
		counts = waiting.Counts
	case r.InLine():
		counts = model.CountsOf(r.Roles)
	default:
		return slices.Clone(r.Adoption.Pending)
	}
	pods, _ := firstOfEachRole(r.Adoption.Pending, counts)
	return pods
}

// HasPodsBeyondHeadroom reports whether the queue's limits are why some pending Pods do not lack nodes.
func (r *Record) HasPodsBeyondHeadroom() bool { return r.podsWait().Pods.BeyondHeadroom }

// NominatedNodes returns, by UID, the node that is held for each pending Pod of a preemptor.
func (r *Record) NominatedNodes() map[string]string {
	wait := r.podsWait()
	if wait.Reason != events.ReasonAwaitingVictims {
		return nil
	}
	nodesByRole := map[int][]string{}
	for _, slot := range wait.Pods.Nominated {
		nodesByRole[slot.Role] = append(nodesByRole[slot.Role], slot.Node)
	}
	nominated := map[string]string{}
	for _, pod := range r.Adoption.Pending {
		if nodes := nodesByRole[pod.Role]; len(nodes) > 0 {
			nominated[pod.UID] = nodes[0]
			nodesByRole[pod.Role] = nodes[1:]
		}
	}
	return nominated
}
