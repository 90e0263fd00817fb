// Package observe tells the pipeline what a cluster really has. Each cluster has one owner, by lease.
//
// Consumes the cluster's own changes, and gang events, each only as a reason to compare the
// cluster with the gang's record. It compares every gang at start and each minute too.
//
// Emits the differences: reports for failure, and rosters for assemble. The end of a bound gang's workload
// goes in a report, with the members' own ends. It also emits the rejected verdict for a workload
// with faults, and answers requests for logs, live members, and what a local cluster's members have used.
//
// Writes the cluster's inventory of nodes, and their occupants; rosters that are too large for a message;
// and the timer of a start that lasts until a sweep. It changes a record itself in three cases:
// it has read a submitted gang's claims, a start has stalled, or the cluster runs an attempt that the record lacks.
package observe
