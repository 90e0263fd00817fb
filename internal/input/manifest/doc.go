// Package manifest says which gangs Muster would make of Kubernetes manifests, and what is wrong with them.
// It needs no cluster, and has no I/O.
//
// It creates the Pods that each controller would create, and gives them to package workload, which also reads
// real clusters. So "muster lint" finds the same faults as the services. The files are read together:
// a PodGroup may be in one file and its Pods in another.
//
// # Adding a kind
//
// Each kind is in a file named kind_*.go. The other files serve all kinds.
// A kind that makes gangs of its own must first be added to package workload, whose package comment has the steps.
//
//  1. Write a function that takes a [source], as expandPyTorchJob in kind_kubeflow.go does. It decodes the spec, calls
//     addOwnObject so that package workload can read the object, and calls addPods for each Pod template.
//     Give the Pods the labels for role and index that the real controller gives them.
//  2. Add the function to the table in kinds.go, once for each apiVersion.
//  3. Add cases to TestRead, in manifest_test.go.
package manifest
