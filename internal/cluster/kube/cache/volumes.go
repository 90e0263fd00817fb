package cache

import (
	storagev1 "k8s.io/api/storage/v1"
)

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
