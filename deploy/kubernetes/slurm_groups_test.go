//go:build e2e

package kubernetes

import (
	"fmt"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

func (f *slurmFixture) groupPods(index int) testbed.Pods {
	return f.Pods(fmt.Sprint("leaderworkerset.sigs.k8s.io/group-index=", index))
}

// awaitGroup waits until a group of "serve" runs as a different gang from before.
func (f *slurmFixture) awaitGroup(index int, before allocatedGang) allocatedGang {
	f.t.Helper()
	var id string
	var pods testbed.Pods
	f.eventually(func(c assert.TestingT) {
		pods = f.groupPods(index).Running()
		if assert.Len(c, pods.Names(), 2) {
			id = pods[0].Annotations["muster.dev/gang"]
			assert.NotEqual(c, before.id, id, "the group's gang")
		}
	})
	f.eventLog.Await(id, events.Running)
	return f.assertInOneJob(id, pods)
}

func testGroupFormsAgain(f *slurmFixture) {
	f.withFakeNodes(4).start().Apply(f.serveSet(""))
	old := f.awaitGroup(0, allocatedGang{})
	f.runSlurm("scancel", old.job)
	f.awaitEnd(old.id, events.Failed, events.ReasonAllocationEnded)
	assert.NotEqual(f.t, old.job, f.awaitGroup(0, old).job)
}

func testGroupKeepsJob(f *slurmFixture) {
	f.withFakeNodes(2).start().Apply(f.serveSet(""))
	old := f.awaitGroup(0, allocatedGang{})
	next := f.sbatch() // This job would take the nodes if they were free even for a moment.

	f.Kubectl("delete", "pod", "serve-0-1", "--wait=false")
	recreated := f.awaitGroup(0, old)
	assert.Equal(f.t, old.job, recreated.job)

	f.Apply(f.serveSet("", command("a", "new", "version"), grace(20)))
	assert.Equal(f.t, old.job, f.awaitGroup(0, recreated).job, "after a rollout that asks for the same")
	assert.Equal(f.t, "PENDING", f.state(next))

	f.Kubectl("delete", "leaderworkerset", "serve")
	// The garbage collector may take a minute to learn of a new CRD, and deletes no Pod until then.
	f.awaitSelected("", 0, 0)
	f.awaitReleased(old.job)
}

func testKeepAllocation(f *slurmFixture) {
	f.withFakeNodes(2).startWith(slurmSettings{slurm: "keepAllocation: 3s"}).Apply(f.serveSet(""))
	old := f.awaitGroup(0, allocatedGang{})
	f.Kubectl("create", "quota", "none", "--hard=pods=0")
	f.awaitOutput("2", "get", "quota", "none", "-o", "jsonpath={.status.used.pods}")
	f.Kubectl("delete", "pod", "serve-0-1", "--wait=false")
	f.awaitReleased(old.job)
}

func testIncompatibleRollout(f *slurmFixture) {
	// There is room for a second job beside the first.
	f.withFakeNodes(4).start().Apply(f.serveSet(""))
	old := f.awaitGroup(0, allocatedGang{})

	f.nodes.KeepTerminating.Store(true)
	f.Apply(f.serveSet("", requesting("cpu", "2")))
	f.eventually(func(c assert.TestingT) { assert.NotEmpty(c, f.groupPods(0).Terminating().Names()) })
	f.awaitPolls(3)
	assert.Equal(f.t, []string{old.job}, f.jobs(), "Slurm's jobs, during the teardown")

	f.nodes.KeepTerminating.Store(false)
	f.awaitReleased(old.job)
	assert.Equal(f.t, "2", f.slurm.Job(f.t, f.awaitGroup(0, old).job)["CPUs/Task"])
}

func testRolloutPartition(f *slurmFixture) {
	spec := func(partition int) string {
		return fmt.Sprintf("replicas: 2, rolloutStrategy: {type: RollingUpdate, rollingUpdateConfiguration: {partition: %d}}", partition)
	}
	f.withFakeNodes(4).start().Apply(f.serveSet(spec(0)))
	held, old := f.awaitGroup(0, allocatedGang{}), f.awaitGroup(1, allocatedGang{})

	f.Apply(f.serveSet(spec(1), requesting("cpu", "2")))
	updated := f.awaitGroup(1, old)
	assert.NotEqual(f.t, old.job, updated.job)
	f.awaitJobs(held.job, updated.job)
	assert.Equal(f.t, held.id, f.awaitGroup(0, allocatedGang{}).id)

	f.Apply(f.serveSet(spec(0), requesting("cpu", "2")))
	f.awaitJobs(f.awaitGroup(0, held).job, updated.job)
	f.awaitReleased(held.job)
}

func testReplicas(f *slurmFixture) {
	f.withFakeNodes(4).start().Apply(f.serveSet("replicas: 1"))
	first := f.awaitGroup(0, allocatedGang{})

	f.Apply(f.serveSet("replicas: 2"))
	second := f.awaitGroup(1, allocatedGang{})
	f.awaitJobs(first.job, second.job)

	f.Apply(f.serveSet("replicas: 1"))
	f.awaitReleased(second.job)
	assert.Equal(f.t, first.id, f.awaitGroup(0, allocatedGang{}).id)
	f.awaitJobs(first.job)
}
