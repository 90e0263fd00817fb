//go:build e2e

package kubernetes

import (
	"slices"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

func testSlurmPreemption(s *slurmScene) {
	s.real().start()
	s.Apply(job("train", 2, append(slices.Clone(sleeper), inPartition("low"), grace(3))...))
	gang := s.awaitAllocated("train", 2)

	// It needs only one of the gang's nodes.
	urgent := s.sbatch("--nodes=1", "--nodelist="+s.allHosts()[0])
	s.awaitJobDeleted("train")
	s.awaitTeardown(gang.job)
	s.awaitEnd(gang.id, events.Failed, events.ReasonPreempted)
	s.awaitState(urgent, "RUNNING")
	assert.Empty(s.t, s.pods("train").Live().Names())
}

// awaitRevoked follows the Job "train", whose Pods linger, from the end of its allocation.
// The next job must wait for as long as they do.
func (s *slurmScene) awaitRevoked(gang allocated, next string, reason events.Reason) {
	s.t.Helper()
	s.awaitJobDeleted("train")
	s.eventually(func(c assert.TestingT) {
		assert.ElementsMatch(c, gang.pods.Names(), s.pods("train").Terminating().Names(), "terminating Pods")
	})
	s.awaitPolls(3)
	assert.Equal(s.t, "PENDING", s.state(next), "the next job, while the Pods stop")

	s.nodes.Linger.Store(false)
	s.awaitEnd(gang.id, events.Failed, reason)
	assert.Empty(s.t, s.pods("train").Live().Names())
	s.awaitState(next, "RUNNING")
}

// startLingering runs the Job "train" on two nodes, where Pods are slow to stop.
func (s *slurmScene) startLingering(edits ...edit) allocated {
	s.t.Helper()
	s.fake(2).start()
	s.nodes.Linger.Store(true)
	s.Apply(s.job("train", 2, edits...))
	gang := s.awaitAllocated("train", 2)
	// Only the job's step holds every node.
	s.eventually(func(c assert.TestingT) {
		assert.Contains(c, s.run("squeue", "--noheader", "--steps", "--jobs="+gang.job), gang.job+".0")
	})
	return gang
}

// follower wants the job's last node, which a plain placeholder would free at once.
func (s *slurmScene) follower() (job string) {
	return s.sbatch("--nodes=1", "--nodelist="+s.hosts[s.node(1)])
}

func testScancel(s *slurmScene) {
	gang := s.startLingering()
	next := s.follower()
	s.run("scancel", gang.job)
	s.awaitRevoked(gang, next, events.ReasonAllocationEnded)
}

func testSlurmTimeLimit(s *slurmScene) {
	gang := s.startLingering(annotated(sunk+"timeout", "1"))
	next := s.follower()
	s.run("scontrol", "update", "job="+gang.job, "endtime=now+2")
	s.awaitRevoked(gang, next, events.ReasonTimeLimitExceeded)
}

func testSlurmNodeFailure(s *slurmScene) {
	gang := s.startLingering()
	next := s.sbatch("--nodes=1", "--nodelist="+s.hosts[s.node(0)])
	s.run("scontrol", "update", "nodename="+s.hosts[s.node(1)], "state=down", "reason=broken")
	s.awaitRevoked(gang, next, events.ReasonMemberLost)
}

func testPreemptedHolds(s *slurmScene) {
	gang := s.startLingering(inPartition("low"))
	s.awaitRevoked(gang, s.follower(), events.ReasonPreempted)
}

func testPreemptedRequeues(s *slurmScene) {
	s.fake(2).start()
	first := s.awaitSubmitted(s.muster.Submit(s.jobFile(2, "onPreemption: requeue, annotations: {"+sunk+"partition: low}")), 1)
	urgent := s.occupy()
	assert.Equal(s.t, events.ReasonPreempted, s.stories.Await(first.id, events.Requeued).Gang.Reason)
	assert.Empty(s.t, s.Pods("").Bound().Live().Names())

	s.run("scancel", urgent)
	assert.NotEqual(s.t, first.job, s.awaitSubmitted(first.id, 2).job)
	s.muster.Command("cancel", first.id).Run(s.t)
}

func testJobDeleted(s *slurmScene) {
	gang := s.startLingering()
	next := s.follower()
	s.Kubectl("delete", "job", "train")
	s.awaitPolls(3)
	assert.Equal(s.t, "PENDING", s.state(next), "the next job, while the Pods stop")

	s.nodes.Linger.Store(false)
	s.awaitEnd(gang.id, events.Cancelled, events.ReasonWithdrawn)
	s.awaitReleased(gang.job)
}

func testPendingJobDeleted(s *slurmScene) {
	s.fake(2).start().occupy()
	s.Apply(s.job("train", 2))
	job := s.awaitPending("train", "Resources")
	s.Kubectl("delete", "job", "train")
	s.awaitState(job, "CANCELLED")
}

func testDeadNode(s *slurmScene) {
	s.fake(1).startWith(slurmSettings{settings: settings{kubernetes: "nodeTimeout: 1s"}})
	s.nodes.Linger.Store(true)
	s.Apply(s.job("train", 1, grace(1)))
	gang := s.awaitAllocated("train", 1)

	// Only the kubelet dies, so Slurm sees nothing wrong.
	s.Kubectl("patch", "node", s.node(0), "--subresource=status", "-p", `{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`)
	s.Kubectl("delete", "job", "train")
	s.awaitState(gang.job, "COMPLETED", "CANCELLED")
}
