//go:build e2e

package kubernetes

import (
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

// awaitReplacementPod waits until a new Pod has replaced the gang's first Pod, within the same Slurm job.
func (f *slurmFixture) awaitReplacementPod(workload string, gang allocatedGang) {
	f.t.Helper()
	var pods testbed.Pods
	f.eventually(func(c assert.TestingT) {
		pods = f.pods(workload).Running()
		assert.Len(c, pods.Names(), len(gang.pods))
		assert.NotContains(c, pods.Names(), gang.pods[0].Name)
	})
	assert.Equal(f.t, gang.job, f.assertInOneJob(gang.id, pods).job)
	assert.Subset(f.t, pods.Names(), gang.pods[1:].Names(), "the rest stay")
	f.awaitJobs(gang.job)
}

func testLaterPodsInJob(f *slurmFixture) {
	f.withFakeNodes(3).start()
	train := f.job("train", 2)
	train.Spec.Completions = new(int32(3))
	f.Apply(train)
	gang := f.awaitAllocated("train", 2)
	f.nodes.Exit(0, gang.pods[0].Name)
	f.awaitReplacementPod("train", gang)

	f.nodes.Exit(0, f.pods("train").Running().Names()...)
	f.eventLog.Await(gang.id, events.Succeeded)
	f.awaitReleased(gang.job)
	f.Kubectl("wait", "--for=condition=Complete", "job/train")
}

func testPodsInTurn(f *slurmFixture) {
	f.withFakeNodes(2).start()
	train := f.job("train", 1)
	train.Spec.Completions = new(int32(3))
	f.Apply(train)
	var jobs []string
	for range 3 {
		pod := f.awaitPods("train", 1, 0)[0]
		jobs = append(jobs, pod.Annotations[sunk+"slurm-job-id"])
		f.nodes.Exit(0, pod.Name)
	}
	// A job is not kept across a change of the pool's owner, and a busy host can cost an owner its lease.
	require.LessOrEqual(f.t, len(slices.Compact(slices.Clone(jobs))), f.owners(), "the Pods' jobs are %s", jobs)
	f.Kubectl("wait", "--for=condition=Complete", "job/train")
	f.awaitReleased(jobs[2])
}

func testReplacementInJob(f *slurmFixture) {
	f.withFakeNodes(3).start()
	f.Apply(f.job("train", 2))
	gang := f.awaitAllocated("train", 2)
	f.Kubectl("delete", "pod", gang.pods[0].Name)
	f.awaitReplacementPod("train", gang)
}

func testFixedSize(f *slurmFixture) {
	f.withFakeNodes(3).start()
	member := func(name string) *corev1.Pod { return pod(name, f.memberEdits(inGroup("pair"))...) }
	f.Apply(podGroup("pair", "minMember: 2"), member("a"), member("b"))
	gang := f.awaitAllocated("pair", 2)

	f.Apply(member("surplus"))
	f.eventually(func(c assert.TestingT) {
		assert.Contains(c, f.muster.Command("why", "-o", "json", gang.id).Run(f.t), events.ReasonFixedSize)
	})
	f.awaitEvent("Pod/surplus", "FailedScheduling", "")
	assert.Equal(f.t, []string{"surplus"}, f.pods("pair").Unbound().Names())
	f.awaitJobs(gang.job)
}

func testPendingPodReplacedInLine(f *slurmFixture) {
	other := f.withFakeNodes(2).start().occupyNodes()
	f.Apply(f.job("train", 2))
	job := f.awaitPending("train", "Resources")
	f.Kubectl("delete", "pod", f.pods("train")[0].Name)
	f.awaitUnbound("train", events.ReasonMembersMissing)
	f.awaitPolls(3)
	assert.Equal(f.t, job, f.awaitPending("train", "Resources"))
	f.runSlurm("scancel", other)
	assert.Equal(f.t, job, f.awaitAllocated("train", 2).job)
}
