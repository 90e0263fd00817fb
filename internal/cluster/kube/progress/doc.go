// Package progress tells a Pod that is starting slowly from a Pod that will not start.
//
// A Pod is said to be stalled only if there is evidence of a fault. A long image pull, or an init container
// that is still running, is never a stall. The package writes nothing to the cluster.
package progress
