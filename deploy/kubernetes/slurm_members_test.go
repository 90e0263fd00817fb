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

// awaitSuccessor waits for a new Pod in the place of a gang's first, and in the same job.
func (s *slurmScene) awaitSuccessor(workload string, gang allocated) {
	s.t.Helper()
	var pods testbed.Pods
	s.eventually(func(c assert.TestingT) {
		pods = s.pods(workload).Running()
		assert.Len(c, pods.Names(), len(gang.pods))
		assert.NotContains(c, pods.Names(), gang.pods[0].Name)
	})
	assert.Equal(s.t, gang.job, s.inItsJob(gang.id, pods).job)
	assert.Subset(s.t, pods.Names(), gang.pods[1:].Names(), "the rest stay")
	s.awaitJobs(gang.job)
}

func testLaterPodsInJob(s *slurmScene) {
	s.fake(3).start()
	train := s.job("train", 2)
	train.Spec.Completions = new(int32(3))
	s.Apply(train)
	gang := s.awaitAllocated("train", 2)
	s.nodes.Exit(0, gang.pods[0].Name)
	s.awaitSuccessor("train", gang)

	s.nodes.Exit(0, s.pods("train").Running().Names()...)
	s.stories.Await(gang.id, events.Succeeded)
	s.awaitReleased(gang.job)
	s.Kubectl("wait", "--for=condition=Complete", "job/train")
}

func testPodsInTurn(s *slurmScene) {
	s.fake(2).start()
	train := s.job("train", 1)
	train.Spec.Completions = new(int32(3))
	s.Apply(train)
	var jobs []string
	for range 3 {
		pod := s.awaitPods("train", 1, 0)[0]
		jobs = append(jobs, pod.Annotations[sunk+"slurm-job-id"])
		s.nodes.Exit(0, pod.Name)
	}
	require.Len(s.t, slices.Compact(slices.Clone(jobs)), 1, "the Pods' jobs are %s", jobs)
	s.Kubectl("wait", "--for=condition=Complete", "job/train")
	s.awaitReleased(jobs[0])
}

func testReplacementInJob(s *slurmScene) {
	s.fake(3).start()
	s.Apply(s.job("train", 2))
	gang := s.awaitAllocated("train", 2)
	s.Kubectl("delete", "pod", gang.pods[0].Name)
	s.awaitSuccessor("train", gang)
}

func testFixedSize(s *slurmScene) {
	s.fake(3).start()
	member := func(name string) *corev1.Pod { return pod(name, s.member(inGroup("pair"))...) }
	s.Apply(podGroup("pair", "minMember: 2"), member("a"), member("b"))
	gang := s.awaitAllocated("pair", 2)

	s.Apply(member("surplus"))
	s.eventually(func(c assert.TestingT) {
		assert.Contains(c, s.muster.Command("why", "-o", "json", gang.id).Run(s.t), events.ReasonFixedSize)
	})
	s.awaitEvent("Pod/surplus", "FailedScheduling", "")
	assert.Equal(s.t, []string{"surplus"}, s.pods("pair").Unbound().Names())
	s.awaitJobs(gang.job)
}

func testPendingPodReplacedInLine(s *slurmScene) {
	other := s.fake(2).start().occupy()
	s.Apply(s.job("train", 2))
	job := s.awaitPending("train", "Resources")
	s.Kubectl("delete", "pod", s.pods("train")[0].Name)
	s.awaitUnbound("train", events.ReasonMembersMissing)
	s.awaitPolls(3)
	assert.Equal(s.t, job, s.awaitPending("train", "Resources"))
	s.run("scancel", other)
	assert.Equal(s.t, job, s.awaitAllocated("train", 2).job)
}
