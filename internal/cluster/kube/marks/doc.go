// Package marks writes and reads the names, labels and annotations that say which member a
// Kubernetes object belongs to. They are the cluster's own record of what Muster has started,
// and running Pods outlive an upgrade, so their keys and values must not change.
//
// A member has one of two kinds of Pod:
//
//   - A created Pod is made by Muster for a submitted gang. It has its marks from the start,
//     and its name follows from its attempt and rank.
//   - An adopted Pod is made by a workload's controller. It gets its marks with its Binding,
//     and is known by its UID.
//
// The package has no state, and makes no call.
package marks
