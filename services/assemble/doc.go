// Package assemble joins members into complete gangs, across submissions. Any replica handles any message.
//
// It consumes checked submissions from validate, workloads' rosters from observe, and assembly deadlines.
//
// It emits the accepted verdict, and the rejected verdict for members that cannot join their gang or that the store
// has no room for. It emits the events waiting, queued and joining. It emits stopping, requeued or a final
// event when members stay missing, or when a workload ends or loses its Pods.
//
// It writes tickets, decisions, adoptions and gang records. It also maintains the store: it removes
// the oldest history when room is needed, and collects what crashed writers have left behind.
//
// A file is accepted whole or not at all, though it may add to many gangs and race with other files. So a
// submission is decided before any gang changes. The handler reads every ticket that the submission needs, takes
// the tickets by compare-and-set, stores the decision, and only then adds the pieces to their gangs.
// A redelivery finds the stored decision and finishes carrying it out.
package assemble
