// Package share answers three questions about a pool's queues: who is next, who is within the limit,
// and who may take room from whom. It knows amounts, and no node layout. It has no I/O, clock or goroutine.
//
// # Vocabulary
//
//   - [Queues] has every [Queue] that the pool has seen. A queue outlives its gangs.
//   - Amounts are slices with one number for each resource, in the order given to [Queues.SetResources].
//   - An [Account] is what the queues hold of some part of the pool. The caller says which part.
//   - A queue's cost there is the largest fraction of any one resource that it holds, divided by its weight.
//   - A queue's fair share is what it would hold if that part were shared out by weight, among what the queues want.
//   - A [Preemptor] wants room, a [Holder] has it, and a [Cause] is why the first may take it from the second.
//     A [Contest] is how their two queues stand.
//
// # Guarantees
//
//   - [CompareInQueue] is a total order.
//   - [MayTake] is the only place that decides which sort of preemptor may take room from which sort of holder.
//   - A preemption for a fair share leaves the preemptor's queue with a lower cost than the victim's had.
//     So on the same nodes, room cannot pass back and forth.
package share
