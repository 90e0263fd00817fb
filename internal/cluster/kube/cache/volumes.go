package cache

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
)

// detachTime is how long a member's volumes are expected to stay attached after it has ended.
const detachTime = 2 * time.Minute

const (
	csiNodesByLimitedDriver = "driver"
	attachmentsByNode       = "node"
)

func limitedDriversOf(node *storagev1.CSINode) []string {
	var names []string
	for _, driver := range node.Spec.Drivers {
		if driver.Allocatable != nil && driver.Allocatable.Count != nil {
			names = append(names, driver.Name)
		}
	}
	return names
}

func nodeOfAttachment(attachment *storagev1.VolumeAttachment) string { return attachment.Spec.NodeName }

// LimitedDrivers returns the CSI drivers that have an attach limit on any node.
func (c *Cache) LimitedDrivers() []string { return c.CSINodes.indexKeys(csiNodesByLimitedDriver) }

// AttachmentsOnNode returns a node's VolumeAttachments.
func (c *Cache) AttachmentsOnNode(node string) []*storagev1.VolumeAttachment {
	return c.Attachments.byIndex(attachmentsByNode, node)
}

type claimOnNode struct{ node, namespace, name string }

func (c *Cache) noteLeavingMember(pod *corev1.Pod) {
	if !inspect.Bound(pod) || !inspect.FinishedOrDeleted(pod) {
		return
	}
	for _, name := range inspect.VolumeClaimNames(pod) {
		c.leftClaims.Set(claimOnNode{node: pod.Spec.NodeName, namespace: pod.Namespace, name: name}, nil, detachTime)
	}
}

// MemberJustLeft reports whether a member that used a volume claim on a node has just ended.
func (c *Cache) MemberJustLeft(node, namespace, claim string) bool {
	_, found := c.leftClaims.Get(claimOnNode{node: node, namespace: namespace, name: claim})
	return found
}
