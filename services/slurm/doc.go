// Package slurm gives gangs their nodes on a Slurm pool, as place does on any other.
// Each gang asks for one placeholder job, and the job's nodes are its placement. Each
// pool has one owner, by lease.
//
// A [plan.Planner] makes every decision. This package only reads the store, carries
// out the planner's actions, and reports their outcomes back.
//
// It consumes gang events and changes to nodes, and polls Slurm with a number of calls
// that does not grow with the gangs. Before it ends a running job, it asks observe
// whether a member still runs on the job's nodes.
//
// It emits placed, unschedulable, members for a Pod that takes over a node, and stopping,
// preempting or failed when Slurm ends or refuses a job. It also emits the node events
// pinned and drained, and answers why a gang waits.
//
// It writes gang records, and notes on nodes. It checks the pool's fence before each
// change that it makes in Slurm.
package slurm
