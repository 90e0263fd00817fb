// Package placement decides where gangs go: (state, changes) -> decisions.
// It has no I/O, clock or goroutine, and the same changes give the same decisions.
//
// A caller tells an [Engine] what changed, and then calls [Engine.Decide] to run a round.
// This package is the round. It asks three packages beneath it:
//
//   - [fit]: where would this request go in this capacity?
//   - [share]: who is next, who is within the limit, and who may take from whom?
//   - [victims]: of these candidates, which set makes room at the least loss?
//
// # Vocabulary
//
//   - An entry is one attempt of a gang, or one joiner: a Pod that waits to join a started gang.
//   - The line is the waiting entries, in order. Those that differ only in their place and their time limit
//     form an equivalence set. A round visits sets, and not every gang.
//   - A holder is an entry whose room is booked. A long-running holder, such as a Deployment, is not meant to end.
//     Messages to users call it a service.
//   - Capacity is free room, not the size of a node.
//   - The head is the first entry in line that does not fit, but would once others end. It is due when enough
//     holders have reached their time limits. The reservation is that it must still fit then.
//   - Backfill starts the entries behind the head that cannot delay it. A loan is backfill that the head may preempt.
//   - A nomination is room that is held for a preemptor while its victims stop.
//   - An entry is infeasible if it could not start even on the empty pool, and stranded if it needs room that
//     no time limit will free. Neither reserves anything.
//
// # Guarantees
//
//   - A gang is placed whole or not at all, and no node is given more than it has.
//   - A waiting gang holds nothing, but for the head's reservation and a preemptor's nomination.
//   - Nobody is preempted unless the preemptor then fits.
//   - [Engine.Explain] and [Engine.Status] change no decision, and no later answer.
//   - A change to one node, or to weights and limits, costs no pass over the nodes or the gangs.
//     The exception is a resource name that is new to the pool.
//
// # Caches
//
// Whatever changes owns a revision, and raises it where it changes. A cache remembers the revision that it was
// computed at. A hypothesis is booked only inside [fit.Capacity.Try], which always rolls back.
package placement
