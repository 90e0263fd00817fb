// Package local is a cluster whose members are processes on one host.
//
// Each member runs under a shim, a detached process that outlives every service. The shim, the bind
// service and the observe service share nothing but the cluster's folder:
//
//	id                                       a link whose target tells this folder from any other
//	gangs/<queue>.<gang>.<attempt>/<rank>/   a member's folder
//	    process.json                         what to run
//	    lock                                 held for as long as the member may be alive
//	    claim                                a link to "shim" or "stop", whichever took the member first (no Kubernetes claim)
//	    status.json                          what the shim saw, and when
//	    stop                                 asks the shim to stop the member
//	    log                                  standard output and error
//	gpus.json, gpus.lock                     which member was given which devices
//	active/<queue>.<gang>.<attempt>          an activity file, which grows by a byte with each change to the attempt
//	launch/<queue>.<gang>.<attempt>@<rank>   asks a runner to launch a shim
//	usage/<queue>.<gang>.<attempt>@<rank>    a summary of the member's CPU and memory
//
// The package guarantees the following.
//
//   - A member is taken once, by a shim or by a stop. So it never starts twice, or after being stopped.
//   - A member counts as alive while its lock is held. Process ids are not used for that, since an id
//     may be reused or belong to another container.
//   - A shim writes a member's end only when all the member's processes are gone and all its output is
//     in the log. If the disk is full, the shim keeps the lock and waits for space.
package local
