// Package manifest says which gangs Muster would make of Kubernetes manifests, and what is wrong with them.
// It needs no cluster, and has no I/O.
//
// It creates the Pods that each controller would create, and gives them to package workload, which also reads
// real clusters. So "muster lint" finds the same faults as the services. The files are read together:
// a PodGroup may be in one file and its Pods in another.
//
// Where a controller writes other manifests, as that of a TrainJob does, those are generated and read like the rest.
//
// Each kind is in a file named kind_*.go, and is listed in kinds.go. The other files serve all kinds.
// docs/contributing.md has the steps for adding a kind.
package manifest
