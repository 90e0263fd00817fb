//go:build e2e

package kubernetes

import (
	"slices"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

func testSlurmPreemption(f *slurmFixture) {
	f.withKubelets().start()
	f.Apply(job("train", 2, append(slices.Clone(sleepingMember), inPartition("low"), grace(3))...))
	gang := f.awaitAllocated("train", 2)

	// The urgent job needs only one of the gang's nodes.
	urgent := f.sbatch("--nodes=1", "--nodelist="+f.allHosts()[0])
	f.awaitJobDeleted("train")
	f.awaitTeardown(gang.job)
	f.awaitEnd(gang.id, events.Failed, events.ReasonPreempted)
	f.awaitState(urgent, "RUNNING")
	assert.Empty(f.t, f.pods("train").Live().Names())
}

// awaitRevoked checks what follows when the allocation of the Job "train" ends while its Pods are kept terminating.
// The next Slurm job must wait until those Pods are gone.
func (f *slurmFixture) awaitRevoked(gang allocatedGang, next string, reason events.Reason) {
	f.t.Helper()
	f.awaitJobDeleted("train")
	f.eventually(func(c assert.TestingT) {
		assert.ElementsMatch(c, gang.pods.Names(), f.pods("train").Terminating().Names(), "terminating Pods")
	})
	f.awaitPolls(3)
	assert.Equal(f.t, "PENDING", f.state(next), "the next job, while the Pods stop")

	f.nodes.KeepTerminating.Store(false)
	f.awaitEnd(gang.id, events.Failed, reason)
	assert.Empty(f.t, f.pods("train").Live().Names())
	f.awaitState(next, "RUNNING")
}

// startSlowToStop runs the Job "train" on two fake nodes that keep deleted Pods terminating.
func (f *slurmFixture) startSlowToStop(edits ...edit) allocatedGang {
	f.t.Helper()
	f.withFakeNodes(2).start()
	f.nodes.KeepTerminating.Store(true)
	f.Apply(f.job("train", 2, edits...))
	gang := f.awaitAllocated("train", 2)
	// Slurm keeps all the nodes of an ended job only while the job has a step on them, so the test waits for that step.
	f.eventually(func(c assert.TestingT) {
		assert.Contains(c, f.runSlurm("squeue", "--noheader", "--steps", "--jobs="+gang.job), gang.job+".0")
	})
	return gang
}

// submitNextJob submits a job that needs the gang's last node. Slurm would free that node at once if the placeholder had no step.
func (f *slurmFixture) submitNextJob() (job string) {
	return f.sbatch("--nodes=1", "--nodelist="+f.hosts[f.node(1)])
}

func testScancel(f *slurmFixture) {
	gang := f.startSlowToStop()
	next := f.submitNextJob()
	f.runSlurm("scancel", gang.job)
	f.awaitRevoked(gang, next, events.ReasonAllocationEnded)
}

func testSlurmTimeLimit(f *slurmFixture) {
	gang := f.startSlowToStop(annotated(sunk+"timeout", "1"))
	next := f.submitNextJob()
	f.runSlurm("scontrol", "update", "job="+gang.job, "endtime=now+2")
	f.awaitRevoked(gang, next, events.ReasonTimeLimitExceeded)
}

func testSlurmNodeFailure(f *slurmFixture) {
	gang := f.startSlowToStop()
	next := f.sbatch("--nodes=1", "--nodelist="+f.hosts[f.node(0)])
	f.runSlurm("scontrol", "update", "nodename="+f.hosts[f.node(1)], "state=down", "reason=broken")
	f.awaitRevoked(gang, next, events.ReasonMemberLost)
}

func testPreemptedHolds(f *slurmFixture) {
	gang := f.startSlowToStop(inPartition("low"))
	f.awaitRevoked(gang, f.submitNextJob(), events.ReasonPreempted)
}

func testPreemptedRequeues(f *slurmFixture) {
	f.withFakeNodes(2).start()
	first := f.awaitSubmitted(f.muster.Submit(f.jobFile(2, "onPreemption: requeue, annotations: {"+sunk+"partition: low}")), 1)
	urgent := f.occupyNodes()
	assert.Equal(f.t, events.ReasonPreempted, f.eventLog.Await(first.id, events.Requeued).Gang.Reason)
	assert.Empty(f.t, f.Pods("").Bound().Live().Names())

	f.runSlurm("scancel", urgent)
	assert.NotEqual(f.t, first.job, f.awaitSubmitted(first.id, 2).job)
	f.muster.Command("cancel", first.id).Run(f.t)
}

func testJobDeleted(f *slurmFixture) {
	gang := f.startSlowToStop()
	next := f.submitNextJob()
	f.Kubectl("delete", "job", "train")
	f.awaitPolls(3)
	assert.Equal(f.t, "PENDING", f.state(next), "the next job, while the Pods stop")

	f.nodes.KeepTerminating.Store(false)
	f.awaitEnd(gang.id, events.Cancelled, events.ReasonWithdrawn)
	f.awaitReleased(gang.job)
}

func testPendingJobDeleted(f *slurmFixture) {
	f.withFakeNodes(2).start().occupyNodes()
	f.Apply(f.job("train", 2))
	job := f.awaitPending("train", "Resources")
	f.Kubectl("delete", "job", "train")
	f.awaitState(job, "CANCELLED")
}

func testDeadNode(f *slurmFixture) {
	f.withFakeNodes(1).startWith(slurmSettings{settings: settings{kubernetes: "nodeTimeout: 1s"}})
	f.nodes.KeepTerminating.Store(true)
	f.Apply(f.job("train", 1, grace(1)))
	gang := f.awaitAllocated("train", 1)

	// Only the kubelet dies, so Slurm sees nothing wrong.
	f.Kubectl("patch", "node", f.node(0), "--subresource=status", "-p", `{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`)
	f.Kubectl("delete", "job", "train")
	f.awaitState(gang.job, "COMPLETED", "CANCELLED")
}
