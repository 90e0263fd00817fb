// Package bind is the only writer to a cluster: it starts all of a gang's
// members there, and stops them all. Each cluster has one owner, by lease.
//
// Consumes placed, binding, stopping and preempting, each only as a hint to
// bring the cluster into line with the record. It does the same for every gang
// at start and each minute, and stops members that no record holds.
// Emits binding and bound, or stopping if the cluster refuses a member.
// Writes gang records.
package bind
