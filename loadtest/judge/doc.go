// Package judge decides whether a pool's schedule was fair. It is given the nodes and queues, what each gang
// asked for, the events and some answers of `muster why`. Of Muster it imports only events, so it cannot share
// a mistake with the engine.
//
// # Soundness
//
// Events do not show all that the engine knew: the order within a round, who lent room, where a nomination is.
// So the judge works with bounds. A name with "may" is true if any legal engine could have found it so, and one
// with "surely" only if every one must have. A fault is reported only if no reading of the events excuses it.
//
// # Vocabulary
//
//   - A node set is the nodes on which a member of a gang could run if the pool were empty, and whether it asks
//     for a GPU. Two gangs compete if their sets share a node.
//   - A waiter is a gang in line, or a Pod that waits to join its gang.
//   - A passer is a waiter that starts while one that is surely ahead of it still waits.
//   - A nominee is a waiter whose victims have been told to stop.
//   - The pool is settled once nothing has happened for [Run.Slack].
//
// # What it takes for granted
//
// A gang's members are all alike. Nodes and queues do not change. There are no occupants, Pod affinities, segments
// or replacements of lost members, and a workload has no required topology.
package judge
