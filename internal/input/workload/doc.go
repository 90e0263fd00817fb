// Package workload says which Pods make up a gang, and what that gang asks for.
// It has no I/O, so the same code reads the objects of a cluster and those of a file.
//
// A [Reading] depends on nothing but the objects, and takes time in proportion to the number of the
// workload's Pods. A workload never shares a Pod or a minimum with a later workload of the same name.
//
// # From a Pod to its workload
//
// A Pod names one object: its group or its controller ([KeyNamedBy]). If that object has a parent, as a Job
// may have a JobSet, the Pod belongs to the parent's workload ([Parent], [Reader.WorkloadFor]).
// If the object asks for no gang, each of its Pods is a gang of one. A PodGroup that the Pod's own
// controller has made is passed over; see groupmakers.go.
//
// [Reader.Read] collects the workload's Pods, calls the read function of its kind for the minimum and the phase,
// and then does what all kinds share: it reads the Pods' annotations, checks them, and lists Pods and roles.
//
// Each kind is in a file named kind_*.go, and is listed in kinds.go. The other files serve all kinds.
// docs/contributing.md has the steps for adding a kind.
package workload
