// Package claims says what a Pod's volume claims and resource claims ask of its node,
// and chooses their volumes and devices. It reads a cluster's caches, and writes nothing.
//
// Placement knows only amounts and node selectors, so claims are put in those terms:
//
//   - A claim that has its volume or devices, or can have them only in some places,
//     limits its Pod to the nodes that reach them.
//   - A node's devices are a resource for each DeviceClass. Queue limits, fair share,
//     reservations and preemption count them as they do any other.
//   - Selectors and constraints are more than a count can say. So each distinct claim
//     is a resource too: how many of it Kubernetes' allocator fits on the node.
//
// The same allocator then chooses the devices of a placed gang, and has the last word.
package claims
