// Package kube is a Kubernetes cluster. It makes Pods of submitted gangs, and binds
// both those and the Pods of workloads that ask for Muster.
//
// The cluster is its own record: a member's Pod says, in its metadata, whose it is.
// Reads come from informers, which may lag. So whatever cannot be taken back, such
// as deleting a Pod or calling it missing, is checked against the API server first.
package kube
