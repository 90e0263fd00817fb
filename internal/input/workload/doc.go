// Package workload says which Pods make up a gang, and what that gang asks for.
// It has no I/O: the same code reads a cluster's objects and a file's.
//
// A reading depends on nothing but the objects, and takes time in proportion to
// the workload's Pods. A workload and a later one of the same name never share
// a Pod or a minimum.
//
// A Pod names one object: its group, or its controller. That may be part of another,
// as a Job is of a JobSet, and the gang is then the whole's. Or it may make no gang
// of its Pods, and each is then a gang of one.
//
// Each kind of workload is one file, and one entry in the list in kind.go.
package workload
