// Package fit answers one question: where would this request go in this capacity?
// It knows no queue, class or time. It has no I/O, clock or goroutine.
//
// # Vocabulary
//
//   - A [Pool] has the nodes and their occupants. It makes requests and capacities, and keeps them up to date.
//   - A [Capacity] is the free room on each node, given what has been booked in it. A pool has several:
//     the caller may keep one for the present and another for a later moment.
//   - A [Request] is what one gang asks for. A [Shape] is what one of its members asks of a node.
//     A part is the members of a request that have the same shape and are in the same groups.
//   - A [Member] is one member's room on one node.
//   - A [Domain] is a set of nodes that share a topology label's value, such as a rack.
//   - A [NodeSet] is the nodes that a request could use, or that two both could.
//   - A plain node has no extended resource that is scarce, and that the member in question does not ask for.
//   - A [Miss] remembers that a request did not fit, and a [Memo] whether it did, for as long as no change could alter that.
//   - A Pod rule is a host port, an affinity or anti-affinity term, or a spread constraint.
//   - Amounts are slices with one number for each of [Pool.Resources].
//
// # Guarantees
//
//   - A placement has the request's whole minimum, overfills no node, and obeys every required constraint.
//   - Asking books nothing. To try a hypothesis, book it inside [Capacity.Try], which always rolls back.
//   - Answers do not depend on which questions were asked before, except that a miss stands where a bounded search
//     might succeed by luck in less room.
//   - A change to one node costs no pass over the others. Each index reads a log of the nodes that changed.
//     Only a resource name that is new to the pool calls for [Pool.Reindex].
//   - Of equally good nodes, the one that its cluster lists first is chosen. Where a narrowest domain has had
//     over 64 nodes, that choice can also depend on the order in which the nodes came and went.
package fit
