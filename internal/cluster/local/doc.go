// Package local is a cluster whose members are processes on one host.
//
// Each member runs under a detached shim, so it outlives every service. All
// that the shim, bind and observe share is a folder:
//
//	id                                   tells this folder from any other
//	gangs/<queue>.<gang>.<attempt>/<rank>/
//	    process.json                     what to run
//	    lock                             held for as long as the member may live
//	    claim                            a link to "shim" or "stop", whichever came first
//	    status.json                      what the shim saw, and when
//	    stop                             asks the shim to stop the member
//	    log                              standard output and error
//	gpus.json, gpus.lock                 which member was given which devices
//	active/<queue>.<gang>.<attempt>      grows by a byte with each change
//	launch/<queue>.<gang>.<attempt>@<rank>   asks a runner for a shim
//	usage/<queue>.<gang>.<attempt>@<rank>    a summary of the member's CPU and memory
//
// The claim is made once, so a member never starts twice or after being stopped.
// Liveness is the lock, never a process id, which may be reused or belong to
// another container.
//
// A shim writes a member's end only when all its processes are gone and all its
// output is in the log. If the disk is full, it keeps the lock and waits for room.
package local
