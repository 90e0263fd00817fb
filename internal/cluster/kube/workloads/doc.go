// Package workloads reads and watches the cluster's workloads: the Jobs, PodGroups and other objects
// whose Pods ask for Muster without a submission.
//
// The rules of each kind are in [workload]. This package gives those rules the cluster's objects, and
// works out which workloads a change concerns. Its only write is to delete a Job whose allocation has ended.
package workloads
