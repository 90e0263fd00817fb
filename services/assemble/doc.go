// Package assemble makes members into complete gangs, across submissions. Any
// replica takes any submission.
//
// Consumes checked submissions from validate, workloads' rosters from observe, and
// assembly deadlines.
// Emits the accepted verdict; the rejected one, for members that do not fit
// their gang; waiting, queued and joining; and stopping, requeued or a final event
// when members stay missing, or a workload ends or loses its Pods.
// Writes tickets, decisions, adoptions and gang records. Removes the oldest history
// when the store needs its room.
//
// A file is accepted whole or not at all, though it may touch many gangs and
// race with other files. So it is decided before any gang changes: read every
// ticket that it needs, take them by compare-and-set, store the decision, and
// only then join the pieces. A redelivery finds the decision and finishes it.
package assemble
