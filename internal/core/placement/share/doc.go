// Package share answers three questions about a pool's queues: who is next, who is within the limit,
// and who may take room from whom. It knows amounts, and no node layout. It has no I/O, clock or goroutine.
//
// # Vocabulary
//
//   - [Queues] has every [Queue] that the pool has seen. A queue outlives its gangs.
//   - Amounts are slices with one number for each resource, in the order given to [Queues.Recount].
//   - A queue's cost is the largest fraction of any one resource that it holds, divided by its weight.
//   - A queue's fair share is what it would hold if the pool were shared out by weight, among what the queues want.
//   - A [Preemptor] wants room, a [Holder] has it, and a [Cause] is why the first may take it from the second.
//
// # Guarantees
//
//   - [Queues.Compare] is a total order.
//   - [MayTake] is the only place that decides who may take room from whom.
//   - A fair share depends on what queues want, and not on who holds it. So preemption does not move it,
//     and a victim that was preempted for a fair share cannot take its room back.
package share
