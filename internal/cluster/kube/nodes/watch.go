package nodes

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
)

// WatchRoom tells changes of whatever may have changed, until ctx ends.
// It ignores the many changes that alter no room, such as heartbeats.
func (r *Room) WatchRoom(ctx context.Context, changes cluster.RoomChanges) error {
	w := roomWatch{RoomChanges: changes, room: r}
	return cache.Watch(ctx,
		r.Cache.DeviceClasses.OnChange(func(_, _ *resourcev1.DeviceClass) { w.recountDevices() }),
		r.Cache.ClaimTemplates.OnChange(func(_, _ *resourcev1.ResourceClaimTemplate) { w.recountDevices() }),
		r.Cache.ResourceSlices.OnEachVersion(w.onResourceSlice),
		r.Cache.ResourceClaims.OnEachVersion(w.onResourceClaim),
		r.Cache.Nodes.OnChange(w.onNode),
		r.Cache.Budgets.OnChange(func(_, _ *policyv1.PodDisruptionBudget) { w.BudgetsChanged() }),
		r.Cache.Pods.OnChange(w.onPod),
		cache.OnStart(w.InventoryChanged), // no handler hears of a node that was deleted before the watch began
	)
}

// roomWatch has the event handlers of one call of WatchRoom.
type roomWatch struct {
	cluster.RoomChanges
	room *Room
}

// recountDevices is for a change that may alter the devices of any node, and so how many of them are taken.
func (w roomWatch) recountDevices() {
	w.InventoryChanged()
	for _, node := range w.room.Cache.Nodes.All() {
		w.OccupantsChanged(node.Name)
	}
}

func (w roomWatch) onResourceSlice(slice *resourcev1.ResourceSlice) {
	if slice.Spec.NodeName == nil {
		w.recountDevices()
		return
	}
	w.InventoryChanged() // a pool of devices may span nodes
	w.OccupantsChanged(*slice.Spec.NodeName)
}

func (w roomWatch) onResourceClaim(claim *resourcev1.ResourceClaim) {
	if w.room.Settings.Covers(claim.Namespace) && !w.room.hasReportedSpecOf(claim) {
		w.recountDevices()
		return
	}
	if node := inspect.AllocatedNode(claim); node != "" {
		w.OccupantsChanged(node)
	}
}

// hasReportedSpecOf reports whether the last call of Nodes counted how many claims like this one fit on each node.
func (r *Room) hasReportedSpecOf(claim *resourcev1.ResourceClaim) bool {
	reported := r.reportedSpecs.Load()
	return reported != nil && reported.Has(r.Claims.Resource(claim))
}

func (w roomWatch) onNode(before, after *corev1.Node) {
	if before == nil || after == nil || !equality.Semantic.DeepEqual(convertNode(before), convertNode(after)) {
		w.NodeChanged(cmp.Or(after, before).Name)
	}
}

func (w roomWatch) onPod(before, after *corev1.Pod) {
	if after != nil && inspect.Refused(after) {
		w.NodeChanged(after.Spec.NodeName)
	}
	// After a gap in the watch, before and after may be two Pods of one name, on different nodes.
	replaced := before != nil && after != nil && before.UID != after.UID
	sameOccupant := equality.Semantic.DeepEqual(w.room.occupant(before), w.room.occupant(after))
	if sameOccupant && !replaced && usesDevices(before) == usesDevices(after) {
		return
	}
	for _, pod := range []*corev1.Pod{before, after} {
		if pod != nil {
			w.OccupantsChanged(pod.Spec.NodeName)
		}
	}
}

func usesDevices(pod *corev1.Pod) bool {
	return inspect.TakesRoom(pod) && len(pod.Spec.ResourceClaims) > 0
}
