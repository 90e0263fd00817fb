// Package claims says what a Pod's volume claims and resource claims ask of its node,
// and chooses their volumes and devices. It reads the cache, and writes nothing.
//
// Placement knows only amounts and node selectors, so claims are put in those terms:
//
//   - A claim that has its volume or devices, or can have them only in some places,
//     limits its Pod to the nodes that can use them.
//   - A node has one resource for each DeviceClass, which counts the node's devices. Queue limits,
//     fair share, reservations and preemption treat that resource like any other.
//   - A count of devices cannot express a claim's selectors and constraints. So each distinct claim spec is
//     a resource too. A node's amount is the number of such claims that Kubernetes' allocator fits on the node.
//   - The extended resource that a DeviceClass stands for counts its devices too, on a node with no device plugin.
//     Claims book it as well, so a Pod that asks for it needs no reading until it is about to be bound.
//   - A CSI driver's attach limit is a resource, and so is the storage that a class can still provision.
//   - A volume that two Pods may not share is a label on each, and an anti-affinity to that label.
//
// The same allocator then chooses the devices of a placed gang, and may still find that they do not fit.
//
// A device is local if its ResourceSlice names one node. Any other device is remote: several
// nodes may be able to use it, so no node's count includes it.
package claims
