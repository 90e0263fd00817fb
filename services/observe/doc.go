// Package observe tells the pipeline what a cluster really holds. Each cluster
// has one owner, by lease.
//
// Consumes the cluster's own changes, and gang events, each only as a hint to
// compare the cluster with the record. It does the same for every gang at start
// and each minute.
// Emits the differences, as reports for failure and rosters for assemble; the
// rejected verdict for a workload with faults; and answers to requests for logs,
// and for what a local cluster's members have used.
// Writes the cluster's inventory of nodes, and their occupants; rosters too large for a message;
// the timer of a start that lasts until a sweep; the record of a submitted gang whose
// claims it has read, which emits queued again; and that of a gang whose start has stalled, which
// emits stopping.
package observe
