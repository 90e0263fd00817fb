// Package kube is a Kubernetes cluster. It creates Pods for submitted gangs, and binds both those
// Pods and the Pods of workloads that ask for Muster.
//
// The cluster is its own record: a member's Pod says, in its metadata, which member it is. Reads come from
// a cache, which may lag. So whatever cannot be taken back, such as stopping a Pod or calling it missing,
// is checked against the API server first.
//
// This package only connects the parts. Each part imports only parts from the rows above its own:
//
//	1  api        makes the calls to the API server
//	   inspect    answers questions about one Pod, Node or ResourceClaim
//	   marks      has the labels and annotations that say which member an object belongs to
//	2  cache      keeps informers and their indexes
//	   network    creates and deletes members' Services and Ingresses
//	   status     tells owners how their gangs stand, in Events, conditions and statuses
//	3  claims     says what volume claims and resource claims ask of a node
//	   logs       reads members' output, and saves it before a stop
//	   progress   tells a slow start from a stalled start
//	4  nodes      reports nodes, their occupants and their kubelets' refusals
//	   prebind    binds volumes and allocates devices before a start, and releases devices
//	   workloads  reads and watches workloads
//	5  members    prepares, binds, observes, stops, cleans up and recovers members' Pods
//
// The rules for each kind of workload are not here, but in internal/input/workload.
package kube
