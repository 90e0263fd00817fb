// Package bind is the only writer to a cluster: it starts all of a gang's
// members there, and stops them all. Each cluster has one owner, by lease.
//
// Consumes placed, binding, members, stopping and preempting, each only as a reason to reconcile
// the cluster with the gang's record. It reconciles every gang at start and each minute too.
// Strays that their gang has given up are stopped. Other strays are left running, and recovered where that can be done.
// On a cluster with workloads, every event of an adopted gang also has its status reported to the workload's owner,
// and a Job whose Slurm job was revoked is deleted.
//
// Emits binding, bound and joining; stopping, if the cluster cannot start a member; and the ends
// of members that never started, with requeued or a final event if those were the last.
//
// Writes gang records, the last output of the Pods that it deletes, and the timer of a start that lasts until a sweep.
package bind
