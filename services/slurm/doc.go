// Package slurm gives gangs their nodes on a Slurm pool, as place does on any other.
// Each gang asks for one placeholder job, and the job's nodes are its placement. Each
// pool has one owner, by lease.
//
// Consumes gang events, as hints to read the record; word of new nodes; and Slurm,
// which it polls with a number of calls that does not grow with the gangs.
// Emits placed, unschedulable, members for a Pod that takes over a node, and stopping,
// preempting or failed when Slurm ends or refuses a job. It also emits the node events
// pinned and drained, and answers why a gang waits.
// Writes gang records, and notes on nodes.
//
// A job's name says whose it is, so a successor finds a job that was submitted and
// never recorded, and ends any that no gang needs. Before it ends a running job, it asks
// observe whether a member still runs on the job's nodes.
package slurm
