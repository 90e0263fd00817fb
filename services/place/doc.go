// Package place gives gangs their nodes. Each pool has one owner, by lease,
// which keeps the pool in a [placement.Engine] and decides whenever the pool changes,
// or the time comes at which the engine has asked to be woken.
//
// Consumes the gang events that change the line or free room, and word of new nodes.
// Emits placed, unschedulable, members for the Pods that join a started gang, and
// victims for preempt, and answers why a gang or its joiners wait, and how the pool stands.
// Writes the pool's plan, and then the records that it names; see [lease.Fence].
//
// For a pool with the responsive order it also follows the finished records, and now and then
// writes what it has learnt from them; see [SavedHistory].
package place
