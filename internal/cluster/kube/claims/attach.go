package claims

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// unlimitedAttachments is the limit on a node that states none.
const unlimitedAttachments = 1 << 20

// limitedDrivers returns the CSI drivers whose volumes some node may have no room for.
func (r *Reader) limitedDrivers() sets.Set[string] {
	drivers := sets.New(r.objects.Indexes.LimitedDrivers()...)
	for _, driver := range r.objects.CSIDrivers.All() {
		if r.mustBeInstalled(driver.Name) {
			drivers.Insert(driver.Name)
		}
	}
	return drivers
}

func (r *Reader) mustBeInstalled(driver string) bool {
	object := r.objects.CSIDrivers.Get("", driver)
	return object != nil && ptr.Deref(object.Spec.PreventPodSchedulingIfMissing, false)
}

// AttachResources returns the resources under which placement counts attached volumes.
func (r *Reader) AttachResources() []string { return attachResources(r.limitedDrivers()) }

func attachResources(drivers sets.Set[string]) []string {
	var resources []string
	for driver := range drivers {
		resources = append(resources, model.AttachPrefix+driver)
	}
	return resources
}

// attachLimit is how many of a driver's volumes a node can have.
func (r *Reader) attachLimit(node, driver string) int64 {
	if csiNode := r.objects.CSINodes.Get("", node); csiNode != nil {
		for _, installed := range csiNode.Spec.Drivers {
			switch {
			case installed.Name != driver:
			case installed.Allocatable == nil || installed.Allocatable.Count == nil:
				return unlimitedAttachments
			default:
				return int64(*installed.Allocatable.Count)
			}
		}
	}
	if r.mustBeInstalled(driver) {
		return 0
	}
	return unlimitedAttachments
}

// volumesOnNode returns the volumes that a node's Pods use, with those of some more Pods, and those that are still attached.
//
// It returns apart the volumes of members that have just ended. Placement takes those to be gone, and a start waits for them.
// Otherwise a preemptor would find its room still taken once its victims had ended, and would choose more.
func (r *Reader) volumesOnNode(node string, more ...*corev1.Pod) (volumes, detaching sets.Set[volumeID]) {
	volumes, detaching = sets.New[volumeID](), sets.New[volumeID]()
	for _, pod := range slices.Concat(r.objects.Indexes.PodsHoldingNode(node), more) {
		for _, volume := range r.csiVolumesOf(pod) {
			volumes.Insert(volume.volumeID)
		}
	}
	for _, attachment := range r.objects.Indexes.AttachmentsOnNode(node) {
		volume := r.objects.Volumes.Get("", ptr.Deref(attachment.Spec.Source.PersistentVolumeName, ""))
		if volume == nil || volume.Spec.CSI == nil {
			continue
		}
		id := volumeID{driver: attachment.Spec.Attacher, handle: volume.Spec.CSI.VolumeHandle}
		if claim := volume.Spec.ClaimRef; claim != nil && r.objects.Indexes.MemberJustLeft(node, claim.Namespace, claim.Name) {
			detaching.Insert(id)
		} else {
			volumes.Insert(id)
		}
	}
	return volumes, detaching.Difference(volumes)
}

func countByDriver(volumes sets.Set[volumeID]) map[string]int64 {
	counts := map[string]int64{}
	for volume := range volumes {
		counts[volume.driver]++
	}
	return counts
}

// Attached returns, for each node that matches, what its volumes take of its attach limits beyond what its members have booked.
func (r *Reader) Attached(match func(node string) bool, booked func(node string) model.Resources) map[string]model.Resources {
	if len(r.objects.Indexes.LimitedDrivers()) == 0 {
		return nil
	}
	byNode := map[string]model.Resources{}
	for _, node := range r.objects.CSINodes.All() {
		if !match(node.Name) {
			continue
		}
		if taken := r.attachedToNode(node.Name, booked(node.Name)); len(taken) > 0 {
			byNode[node.Name] = taken
		}
	}
	return byNode
}

func (r *Reader) attachedToNode(node string, booked model.Resources) model.Resources {
	taken := model.Resources{}
	volumes, _ := r.volumesOnNode(node)
	for driver, count := range countByDriver(volumes) {
		if r.attachLimit(node, driver) != unlimitedAttachments {
			taken[model.AttachPrefix+driver] = count - booked[model.AttachPrefix+driver]
		}
	}
	maps.DeleteFunc(taken, isNotPositive)
	return taken
}

// gangVolume is a CSI volume, and the members that will use it. If it is ephemeral, each Pod of its one user gets its own.
type gangVolume struct {
	csiVolume
	users []Member
	// inUseOn is a node on which some other Pod has the volume, or "".
	inUseOn string
}

func (v *gangVolume) hasSeveralPods() bool {
	return !v.ephemeral && (len(v.users) > 1 || v.users[0].standsForSeveral())
}

// resolveAttachments keeps members within their nodes' attach limits, and keeps together those that share a volume for one node.
func (r *Reader) resolveAttachments(members []Member) {
	volumes := r.collectGangVolumes(members)
	if len(volumes) == 0 {
		return
	}
	missingRight := r.objects.Rights.CheckVolumeRights()
	limited := r.limitedDrivers()
	byDriver := map[string][]*gangVolume{}
	for _, v := range volumes {
		if missingRight != nil {
			v.users[0].waitFor("the room for %s cannot be checked: %v", v.description, missingRight)
			continue
		}
		v.keepOnOneNode()
		needsNoAttachment := v.singleNode && v.inUseOn != ""
		if limited.Has(v.driver) && !needsNoAttachment {
			byDriver[v.driver] = append(byDriver[v.driver], v)
		}
	}
	for _, driver := range slices.Sorted(maps.Keys(byDriver)) {
		r.countAttachments(driver, byDriver[driver])
	}
}

func (r *Reader) collectGangVolumes(members []Member) []*gangVolume {
	var volumes []*gangVolume
	byID := map[volumeID]*gangVolume{}
	for _, m := range members {
		for _, volume := range r.csiVolumesOf(m.Pod) {
			if byID[volume.volumeID] == nil || volume.ephemeral {
				byID[volume.volumeID] = &gangVolume{csiVolume: volume, inUseOn: r.nodeOfOtherUser(m.Pod, volume.claim)}
				volumes = append(volumes, byID[volume.volumeID])
			}
			byID[volume.volumeID].users = append(byID[volume.volumeID].users, m)
		}
	}
	return volumes
}

// nodeOfOtherUser returns the first node, by name, on which another Pod uses one of a Pod's claims. It is "" if there is none.
func (r *Reader) nodeOfOtherUser(pod *corev1.Pod, claim string) string {
	first := ""
	for _, other := range r.objects.Indexes.PodsHoldingVolumeClaim(pod.Namespace, claim) {
		if node := r.objects.Indexes.NodeHeldBy(other); other.UID != pod.UID && (first == "" || node < first) {
			first = node
		}
	}
	return first
}

// keepOnOneNode goes beyond kube-scheduler, which would bind a Pod to a second node, where it could never start.
func (v *gangVolume) keepOnOneNode() {
	switch {
	case !v.singleNode:
	case v.inUseOn != "":
		for _, m := range v.users {
			m.restrictTo(selectorForNode(v.inUseOn))
		}
	case v.hasSeveralPods():
		keepTogether(v.users, v.description, corev1.LabelHostname)
	}
}

// countAttachments is given the gang's volumes of one driver. Placement adds up requests, but a volume counts once
// on a node however many Pods use it. So if the members all share the same volumes, they request none, and keep off
// the nodes that are full. Otherwise a volume that may be on several nodes is requested by each of its users.
func (r *Reader) countAttachments(driver string, volumes []*gangVolume) {
	if areAllShared(volumes) {
		r.avoidFullNodes(driver, volumes)
		return
	}
	for _, v := range volumes {
		users := v.users
		if v.singleNode {
			users = users[:1]
		}
		for _, m := range users {
			m.request(model.Resources{model.AttachPrefix + driver: 1}, 1)
		}
	}
}

// areAllShared reports whether the volumes have the same users, and each has more than one Pod, in the gang or outside it.
func areAllShared(volumes []*gangVolume) bool {
	return !slices.ContainsFunc(volumes, func(v *gangVolume) bool {
		isShared := v.hasSeveralPods() || v.inUseOn != ""
		return !isShared || !slices.Equal(v.users, volumes[0].users)
	})
}

func (r *Reader) avoidFullNodes(driver string, volumes []*gangVolume) {
	var full []string
	for _, node := range cache.SortedByName(r.objects.Nodes.All()) {
		if !r.canAttach(node.Name, driver, volumes) {
			full = append(full, node.Name)
		}
	}
	if len(full) == 0 {
		return
	}
	room := model.VolumeRoom{Nodes: *selectorWithoutNodes(full), Others: "that can attach no more volumes of " + driver}
	for _, m := range volumes[0].users {
		m.Role.Needs.VolumeRoom = append(m.Role.Needs.VolumeRoom, room)
	}
}

func (r *Reader) canAttach(node, driver string, volumes []*gangVolume) bool {
	limit := r.attachLimit(node, driver)
	if limit == unlimitedAttachments {
		return true
	}
	onNode, _ := r.volumesOnNode(node)
	before := onNode.Len()
	for _, v := range volumes {
		onNode.Insert(v.volumeID)
	}
	return onNode.Len() == before || countByDriver(onNode)[driver] <= limit
}
