package claims

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
)

// VolumeCheck finds what keeps Pods that are about to be bound from having their volumes. It is not safe for concurrent use.
type VolumeCheck struct {
	reader *Reader
	// These have the Pods that have been added, which the cache does not show on their nodes.
	byNode  map[string][]*corev1.Pod
	byClaim map[types.NamespacedName][]placedPod
}

type placedPod struct {
	*corev1.Pod
	node string
}

// NewVolumeCheck returns a check that knows only of the Pods in the cache.
func (r *Reader) NewVolumeCheck() *VolumeCheck {
	return &VolumeCheck{reader: r, byNode: map[string][]*corev1.Pod{}, byClaim: map[types.NamespacedName][]placedPod{}}
}

// Add counts a Pod as if it were bound to the node.
func (c *VolumeCheck) Add(pod *corev1.Pod, node string) {
	c.byNode[node] = append(c.byNode[node], pod)
	for _, name := range inspect.VolumeClaimNames(pod) {
		claim := types.NamespacedName{Namespace: pod.Namespace, Name: name}
		c.byClaim[claim] = append(c.byClaim[claim], placedPod{Pod: pod, node: node})
	}
}

// Conflict says why a Pod could not have its volumes on a node, or returns "".
func (c *VolumeCheck) Conflict(pod *corev1.Pod, node string) string {
	for _, volume := range c.reader.exclusiveVolumesOf(pod) {
		if rival := c.rivalFor(volume, pod, node); rival != nil {
			return fmt.Sprintf("the Pod %s/%s has %s", rival.Namespace, rival.Name, volume.description)
		}
	}
	volumes := c.reader.csiVolumesOf(pod)
	for _, volume := range volumes {
		if other := c.otherNodeWith(volume, pod, node); other != "" {
			return fmt.Sprintf("%s can be attached to only one node, and is in use on %s", volume.description, other)
		}
	}
	const countDetaching = false
	if driver := c.fullDriver(volumes, node, countDetaching); driver != "" {
		return fmt.Sprintf("its node can attach no more volumes of %s, whose limit there is %d", driver, c.reader.attachLimit(node, driver))
	}
	return ""
}

// rivalFor returns another Pod whose use of a volume rules out this Pod's, or nil.
func (c *VolumeCheck) rivalFor(volume exclusiveVolume, pod *corev1.Pod, node string) *corev1.Pod {
	if volume.claim != "" {
		if others := c.otherUsers(pod, volume.claim); len(others) > 0 {
			return others[0].Pod
		}
		return nil
	}
	for _, other := range slices.Concat(c.reader.objects.Indexes.PodsHoldingNode(node), c.byNode[node]) {
		if other.UID != pod.UID && slices.ContainsFunc(c.reader.exclusiveVolumesOf(other), volume.conflictsWith) {
			return other
		}
	}
	return nil
}

// otherNodeWith returns the node that has a volume for one node, unless that is this node. Otherwise it returns "".
func (c *VolumeCheck) otherNodeWith(volume csiVolume, pod *corev1.Pod, node string) string {
	if !volume.singleNode {
		return ""
	}
	others := c.otherUsers(pod, volume.claim)
	if len(others) == 0 || slices.ContainsFunc(others, func(other placedPod) bool { return other.node == node }) {
		return ""
	}
	return others[0].node
}

func (c *VolumeCheck) otherUsers(pod *corev1.Pod, claim string) []placedPod {
	indexes := c.reader.objects.Indexes
	users := slices.Clone(c.byClaim[types.NamespacedName{Namespace: pod.Namespace, Name: claim}])
	for _, user := range indexes.PodsHoldingVolumeClaim(pod.Namespace, claim) {
		users = append(users, placedPod{Pod: user, node: indexes.NodeHeldBy(user)})
	}
	return slices.DeleteFunc(users, func(user placedPod) bool { return user.UID == pod.UID })
}

// AwaitedDetach is for a Pod with no conflict. It says why the Pod's volumes cannot be attached just yet, or returns "".
func (c *VolumeCheck) AwaitedDetach(pod *corev1.Pod, node string) string {
	const countDetaching = true
	if driver := c.fullDriver(c.reader.csiVolumesOf(pod), node, countDetaching); driver != "" {
		return fmt.Sprintf("%s has yet to detach the volumes of %s that it no longer needs; see kubectl get volumeattachments", node, driver)
	}
	return ""
}

// fullDriver returns a driver of which the node cannot attach those of the volumes that it lacks, or "".
func (c *VolumeCheck) fullDriver(volumes []csiVolume, node string, countDetaching bool) string {
	isUnlimited := func(volume csiVolume) bool { return c.reader.attachLimit(node, volume.driver) == unlimitedAttachments }
	limited := slices.DeleteFunc(slices.Clone(volumes), isUnlimited)
	if len(limited) == 0 {
		return ""
	}
	onNode, detaching := c.reader.volumesOnNode(node, c.byNode[node]...)
	if countDetaching {
		onNode = onNode.Union(detaching)
	}
	counts := countByDriver(onNode)
	for _, volume := range limited {
		if onNode.Has(volume.volumeID) {
			continue
		}
		counts[volume.driver]++
		if counts[volume.driver] > c.reader.attachLimit(node, volume.driver) {
			return volume.driver
		}
	}
	return ""
}
