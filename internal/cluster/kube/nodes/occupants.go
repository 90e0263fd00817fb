package nodes

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Occupants returns the room that no record books, for each node that matches and has any.
// A Pod that is being deleted takes room until it is gone.
func (r *Room) Occupants(match func(node string) bool, strays map[cluster.Attempt][]cluster.Handle) map[string][]model.Occupant {
	strayPods := sets.New[*corev1.Pod]()
	for a, handles := range strays {
		for _, h := range handles {
			strayPods.Insert(r.Cache.MemberPod(a, h))
		}
	}
	occupants := map[string][]model.Occupant{}
	for node := range r.Cache.NodesWithPods() {
		if !match(node) {
			continue
		}
		if onNode := r.podOccupants(node, strayPods); len(onNode) > 0 {
			occupants[node] = onNode
		}
	}
	for node, devices := range r.Claims.Taken(r.claimsTakingRoom(), match, r.bookedOnNode) {
		occupants[node] = append(occupants[node], model.Occupant{Requests: devices})
	}
	for node, volumes := range r.Claims.Attached(match, r.bookedOnNode) {
		occupants[node] = append(occupants[node], model.Occupant{Requests: volumes})
	}
	return occupants
}

func (r *Room) podOccupants(node string, strays sets.Set[*corev1.Pod]) []model.Occupant {
	var occupants []model.Occupant
	for _, pod := range cache.SortedByName(r.Cache.PodsHoldingNode(node)) {
		if occupant := r.occupant(pod); occupant != nil {
			occupants = append(occupants, *occupant)
		}
		// A stray's marks say that a record books its room, but no record does.
		if strays.Has(pod) {
			occupants = append(occupants, r.unbookedPod(pod, marks.Booked(pod)))
		}
	}
	return occupants
}

// occupant returns the room that a Pod takes and no record books, or nil. The Pod may be nil.
// A member takes more than is booked for it if admission added a sidecar, or if the Pod was resized.
//
// kube-scheduler lets a Pod of higher priority take a nominee's room, as it could preempt the nominee once bound.
// Muster preempts no Pod of another scheduler, so a nominee's room is kept from every gang.
func (r *Room) occupant(pod *corev1.Pod) *model.Occupant {
	if r.Cache.NodeHeldBy(pod) == "" {
		return nil
	}
	requests := inspect.Requests(pod)
	if !r.Installation.IsMember(pod) {
		return new(r.unbookedPod(pod, requests))
	}
	requests.Add(marks.Booked(pod), -1)
	maps.DeleteFunc(requests, func(_ string, excess int64) bool { return excess <= 0 })
	if len(requests) == 0 {
		return nil
	}
	return &model.Occupant{Requests: requests}
}

// unbookedPod is the occupant that stands for a whole Pod, with its labels, host ports and anti-affinity.
func (r *Room) unbookedPod(pod *corev1.Pod, requests model.Resources) model.Occupant {
	needs := model.NeedsOf(pod)
	occupant := model.Occupant{
		Namespace: pod.Namespace,
		Requests:  model.Resources{string(corev1.ResourcePods): 1},
		HostPorts: needs.HostPorts,
		Nominated: !inspect.Bound(pod),
	}
	occupant.Labels, occupant.AntiAffinity = r.Claims.WithExclusiveVolumes(pod, needs.AntiAffinity)
	occupant.Requests.Add(requests, 1)
	if r.ReportPinning && !occupant.Nominated && model.PinnedCPUs(&pod.Spec) > 0 {
		occupant.Pinning = pod.Name
	}
	return occupant
}

// claimsTakingRoom returns the resource claims whose devices are counted as taken.
func (r *Room) claimsTakingRoom() []*resourcev1.ResourceClaim {
	return slices.DeleteFunc(r.Cache.ResourceClaims.All(), func(claim *resourcev1.ResourceClaim) bool {
		return !inspect.Allocated(claim) || r.isBookedOnlyInRecord(claim)
	})
}

// isBookedOnlyInRecord reports whether Muster reserved the claim for Pods that are about to be bound, or have just ended.
// Their gang's record books the devices, because a member's end is reported only once its claims are released.
func (r *Room) isBookedOnlyInRecord(claim *resourcev1.ResourceClaim) bool {
	if !r.Installation.ReservedClaim(claim) || len(claim.Status.ReservedFor) == 0 {
		return false
	}
	return !slices.ContainsFunc(claim.Status.ReservedFor, func(consumer inspect.Consumer) bool {
		return inspect.IsPodGroup(consumer) || r.Cache.ConsumerTakesRoom(claim.Namespace, consumer)
	})
}

// bookedOnNode is the room that records book for the live members on a node.
func (r *Room) bookedOnNode(node string) model.Resources {
	booked := model.Resources{}
	for _, pod := range r.Cache.PodsOnNode(node) {
		if r.Installation.IsMember(pod) && !inspect.Finished(pod) {
			booked.Add(marks.Booked(pod), 1)
		}
	}
	return booked
}
