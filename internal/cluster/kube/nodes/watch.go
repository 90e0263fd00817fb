package nodes

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// WatchRoom tells changes of whatever may have changed, until ctx ends.
// It ignores the many changes that alter no room, such as heartbeats.
func (r *Room) WatchRoom(ctx context.Context, changes cluster.RoomChanges) error {
	w := roomWatch{RoomChanges: changes, room: r}
	return cache.Watch(ctx,
		r.Cache.DeviceClasses.OnChange(func(_, _ *resourcev1.DeviceClass) { w.recountDevices() }),
		r.Cache.ClaimTemplates.OnChange(func(_, _ *resourcev1.ResourceClaimTemplate) { w.recountDevices() }),
		r.Cache.DeviceTaintRules.OnChange(func(_, _ *resourcev1.DeviceTaintRule) { w.recountDevices() }),
		r.Cache.OnRightsChange(w.recountDevices),
		r.Cache.CSIDrivers.OnChange(func(_, _ *storagev1.CSIDriver) { w.InventoryChanged() }),
		r.Cache.StorageCapacities.OnChange(func(_, _ *storagev1.CSIStorageCapacity) { w.InventoryChanged() }),
		r.Cache.CSINodes.OnChange(w.onCSINode),
		r.Cache.Attachments.OnEachVersion(func(a *storagev1.VolumeAttachment) { w.OccupantsChanged(a.Spec.NodeName) }),
		r.Cache.VolumeClaims.OnEachVersion(w.onVolumeClaim),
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
	if resource := w.room.Claims.Resource(claim); resource != "" && !w.room.hasCounted(resource) {
		w.recountDevices()
		return
	}
	if node := inspect.AllocatedNode(claim); node != "" {
		w.OccupantsChanged(node)
	}
}

// hasCounted reports whether the last call of Nodes worked out each node's amount of those resources.
func (r *Room) hasCounted(resources ...string) bool {
	counted := r.counted.Load()
	return counted != nil && counted.HasAll(resources...)
}

func (w roomWatch) onCSINode(before, after *storagev1.CSINode) {
	// Once a driver has a limit on one node, every other node must say that it has none.
	if !w.room.hasCounted(w.room.Claims.AttachResources()...) {
		w.InventoryChanged()
	}
	name := cmp.Or(after, before).Name
	w.NodeChanged(name)
	w.OccupantsChanged(name)
}

// onVolumeClaim is needed because a Pod may be seen before its claim, which says what the Pod's volume is.
func (w roomWatch) onVolumeClaim(claim *corev1.PersistentVolumeClaim) {
	for _, pod := range w.room.Cache.PodsHoldingVolumeClaim(claim.Namespace, claim.Name) {
		w.OccupantsChanged(w.room.Cache.NodeHeldBy(pod))
	}
}

func (w roomWatch) onNode(before, after *corev1.Node) {
	if before == nil || after == nil || !equality.Semantic.DeepEqual(convertNode(before), convertNode(after)) {
		w.NodeChanged(cmp.Or(after, before).Name)
	}
	// A device plugin that comes or goes changes what the node's allocated devices are counted as.
	if before != nil && after != nil && !equality.Semantic.DeepEqual(before.Status.Allocatable, after.Status.Allocatable) {
		w.OccupantsChanged(after.Name)
	}
}

func (w roomWatch) onPod(before, after *corev1.Pod) {
	if after != nil && inspect.Refused(after) {
		w.NodeChanged(after.Spec.NodeName)
	}
	// After a gap in the watch, before and after may be two Pods of one name, on different nodes.
	replaced := before != nil && after != nil && before.UID != after.UID
	sameOccupant := equality.Semantic.DeepEqual(w.room.occupant(before), w.room.occupant(after))
	nodeBefore, nodeAfter := w.room.Cache.NodeHeldBy(before), w.room.Cache.NodeHeldBy(after)
	nominatedElsewhere := nodeBefore != nodeAfter && nodeBefore != "" && nodeAfter != ""
	if sameOccupant && !replaced && !nominatedElsewhere && usesClaims(before) == usesClaims(after) {
		return
	}
	for _, node := range []string{nodeBefore, nodeAfter} {
		if node != "" {
			w.OccupantsChanged(node)
		}
	}
}

func usesClaims(pod *corev1.Pod) bool {
	return inspect.TakesRoom(pod) && (model.HasClaims(pod) || pod.Status.ExtendedResourceClaimStatus != nil)
}
