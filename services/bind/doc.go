// Package bind is the only writer to a cluster: it starts all of a gang's
// members there, and stops them all. Each cluster has one owner, by lease.
//
// Consumes placed, binding, members, stopping and preempting, each only as a hint
// to bring the cluster into line with the record. It does the same for every gang
// at start and each minute, and stops members that their gang has given up. Others that
// no record holds are left running, and taken in where that can be done. On Kubernetes
// every event of an adopted gang is also a hint to tell its workload's owner, and a Job
// whose Slurm job was revoked is deleted.
// Emits binding, bound and joining; stopping, if the cluster refuses a member; and the ends
// of members that never started, with requeued or a final event if those were the last.
// Writes gang records, the last output of the Pods that it deletes, and the timer of a start that lasts until a sweep.
package bind
