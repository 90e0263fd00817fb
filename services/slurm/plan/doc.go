// Package plan makes every decision for a Slurm pool. It has no I/O, clock or goroutine, so
// the same inputs always lead to the same actions.
//
// A [Planner] holds the pool's gangs and nodes, the Slurm jobs that Muster has submitted, and what
// must be remembered about them between passes. Its caller runs this loop:
//
//  1. Once in each poll interval, carry out [Planner.Poll], which reads the jobs that have changed.
//  2. Give the planner the gangs and nodes that have changed.
//  3. Carry out [Planner.Decide]. That is one pass.
//  4. After a poll, carry out [Planner.Refresh], which has the reads that no start waits for.
//  5. Begin again at once if [Planner.WantsPass], and otherwise wait for a change or the next poll.
//
// To carry out a list, the caller takes each [Action] in order and drops it if it is [Planner.Obsolete].
// Otherwise the caller performs it, gives the [Outcome] to [Planner.Report], and carries out the
// actions that Report returns before the rest of the list.
//
// Nothing that a planner remembers is stored. A job's name says whose it is, so a new planner finds
// a job that was submitted and never recorded, and releases any job that no gang needs.
package plan
