// Package placement decides where gangs go: (state, changes) -> decisions.
// It has no I/O, clock or goroutine, and the same changes give the same decisions.
//
// A caller tells an [Engine] what changed, and then calls [Engine.Decide] to run a round.
// This package is the round. It asks five packages beneath it:
//
//   - [fit]: where would this request go in this capacity?
//   - [share]: who is next, who is within the limit, and who may take from whom?
//   - [victims]: of these candidates, which set makes room at the least loss?
//   - [selection]: which of this gang's groups and Pods should make up its minimum?
//   - [predict]: how long will this gang run?
//
// # Vocabulary
//
//   - An entry is one attempt of a gang, or one joiner: a Pod that waits to join a started gang.
//   - The line is the waiting entries. A section is the part of it that waits for one set of nodes, and a lane is one queue's
//     part of a section. Entries that differ only in their place and their time limit form an equivalence set.
//     A round visits sets, and not every gang.
//   - A holder is an entry whose room is booked, and a booking is those of its members that were placed together.
//     A long-running holder, such as a Deployment, is not meant to end. Messages to users call it a service.
//   - Capacity is free room, not the size of a node.
//   - A section's head is its first entry that does not fit, but would once others end. It is due at the moment when enough
//     bookings have ended. Its reservation is that it must still fit then, and its plan is one place where it would.
//   - A head's viewpoint is which bookings it need not wait for, because it may preempt them. It is protected
//     once room has been freed that was too little for it, and then keeps its place as the queues' costs change.
//   - An entry's rivals are those that want the same nodes or the same queue's limits.
//   - Backfill starts the entries behind the heads that cannot delay them. A loan is backfill that a head may preempt.
//   - A nomination is room that is held for a preemptor while its victims stop.
//   - A contest is how a preemptor's queue and a victim's stand on the nodes that both can use. A start is withdrawn if the same
//     round then preempts it. A victim is reprieved if the round's later decisions have made it needless.
//   - An entry is infeasible if it could not start even on the empty pool. It waits for good if it needs room that
//     no time limit will free. Neither reserves anything.
//   - A gang has a choice if other Pods could make up its minimum, and its selection is those that it asks room for.
//     Its followers are the rest that fitted too. Siblings are the gangs of one composite, and companions may be preempted only together.
//   - A fork is a copy of the state, and a forecast runs the rounds to come in one.
//
// # Where to look
//
//   - A round: round.go, which gives out turns (turns.go, order.go, protection.go), and then backfills (backfill.go).
//   - Whether an entry may start beside the heads: start.go, planner.go, and for a queue's limits, limits.go and limitedheads.go.
//   - Preemption: preemption.go, victimsearch.go, candidates.go, contests.go for shares, and once the victims are chosen, nominated.go.
//   - Questions: explain.go, estimate.go and status.go.
//
// # Guarantees
//
//   - A gang is placed whole or not at all, and no node is given more than it has.
//   - A waiting gang holds nothing, but for a reservation and a preemptor's nomination.
//   - A head is delayed, by what the time limits say, only by entries that go before it. So is a lane's first entry within its own queue.
//   - Nobody is preempted unless the preemptor then fits.
//   - [Engine.Explain] and [Engine.Status] change no decision, and no later answer.
//   - A change to one node, or to weights and limits, costs no pass over the gangs, and copies at most a bit for each node.
//     The exceptions are a resource name that is new to the pool, and a change of the order.
//
// # Caches
//
// Whatever changes owns a revision, and raises it where it changes. A cache remembers the revision that it was
// computed at. A plan or a failure outlasts the changes that cannot affect it, and is told of the others: see changes.go.
// A hypothesis is booked only inside [fit.Capacity.Try], which always rolls back.
package placement
