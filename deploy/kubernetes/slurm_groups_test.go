//go:build e2e

package kubernetes

import (
	"fmt"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

func (s *slurmScene) groupPods(index int) testbed.Pods {
	return s.Pods(fmt.Sprint("leaderworkerset.sigs.k8s.io/group-index=", index))
}

// awaitGroup waits until a group of "serve" runs, as another gang than the one before.
func (s *slurmScene) awaitGroup(index int, before allocated) allocated {
	s.t.Helper()
	var id string
	var pods testbed.Pods
	s.eventually(func(c assert.TestingT) {
		pods = s.groupPods(index).Running()
		if assert.Len(c, pods.Names(), 2) {
			id = pods[0].Annotations["muster.dev/gang"]
			assert.NotEqual(c, before.id, id, "the group's gang")
		}
	})
	s.stories.Await(id, events.Running)
	return s.inItsJob(id, pods)
}

func testGroupFormsAgain(s *slurmScene) {
	s.fake(4).start().Apply(s.groups(""))
	old := s.awaitGroup(0, allocated{})
	s.run("scancel", old.job)
	s.awaitEnd(old.id, events.Failed, events.ReasonAllocationEnded)
	assert.NotEqual(s.t, old.job, s.awaitGroup(0, old).job)
}

func testGroupKeepsJob(s *slurmScene) {
	s.fake(2).start().Apply(s.groups(""))
	old := s.awaitGroup(0, allocated{})
	next := s.sbatch() // it would take the nodes, were they free for a moment

	s.Kubectl("delete", "pod", "serve-0-1", "--wait=false")
	recreated := s.awaitGroup(0, old)
	assert.Equal(s.t, old.job, recreated.job)

	s.Apply(s.groups("", command("a", "new", "version"), grace(20)))
	assert.Equal(s.t, old.job, s.awaitGroup(0, recreated).job, "after a rollout that asks for the same")
	assert.Equal(s.t, "PENDING", s.state(next))

	s.Kubectl("delete", "leaderworkerset", "serve")
	s.awaitReleased(old.job)
}

func testKeepAllocation(s *slurmScene) {
	s.fake(2).startWith(slurmSettings{slurm: "keepAllocation: 3s"}).Apply(s.groups(""))
	old := s.awaitGroup(0, allocated{})
	s.Kubectl("create", "quota", "none", "--hard=pods=0")
	s.awaitOutput("2", "get", "quota", "none", "-o", "jsonpath={.status.used.pods}")
	s.Kubectl("delete", "pod", "serve-0-1", "--wait=false")
	s.awaitReleased(old.job)
}

func testIncompatibleRollout(s *slurmScene) {
	// There is room for a second job beside the first.
	s.fake(4).start().Apply(s.groups(""))
	old := s.awaitGroup(0, allocated{})

	s.nodes.Linger.Store(true)
	s.Apply(s.groups("", requesting("cpu", "2")))
	s.eventually(func(c assert.TestingT) { assert.NotEmpty(c, s.groupPods(0).Terminating().Names()) })
	s.awaitPolls(3)
	assert.Equal(s.t, []string{old.job}, s.jobs(), "Slurm's jobs, during the teardown")

	s.nodes.Linger.Store(false)
	s.awaitReleased(old.job)
	assert.Equal(s.t, "2", s.slurm.Job(s.t, s.awaitGroup(0, old).job)["CPUs/Task"])
}

func testRolloutPartition(s *slurmScene) {
	spec := func(partition int) string {
		return fmt.Sprintf("replicas: 2, rolloutStrategy: {type: RollingUpdate, rollingUpdateConfiguration: {partition: %d}}", partition)
	}
	s.fake(4).start().Apply(s.groups(spec(0)))
	held, old := s.awaitGroup(0, allocated{}), s.awaitGroup(1, allocated{})

	s.Apply(s.groups(spec(1), requesting("cpu", "2")))
	updated := s.awaitGroup(1, old)
	assert.NotEqual(s.t, old.job, updated.job)
	s.awaitJobs(held.job, updated.job)
	assert.Equal(s.t, held.id, s.awaitGroup(0, allocated{}).id)

	s.Apply(s.groups(spec(0), requesting("cpu", "2")))
	s.awaitJobs(s.awaitGroup(0, held).job, updated.job)
	s.awaitReleased(held.job)
}

func testReplicas(s *slurmScene) {
	s.fake(4).start().Apply(s.groups("replicas: 1"))
	first := s.awaitGroup(0, allocated{})

	s.Apply(s.groups("replicas: 2"))
	second := s.awaitGroup(1, allocated{})
	s.awaitJobs(first.job, second.job)

	s.Apply(s.groups("replicas: 1"))
	s.awaitReleased(second.job)
	assert.Equal(s.t, first.id, s.awaitGroup(0, allocated{}).id)
	s.awaitJobs(first.job)
}
