//go:build e2e

package kubernetes

import (
	"path/filepath"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

// startStoppable starts Muster in two processes. After stop only the gateway is left, and that writes nothing.
func (f *slurmFixture) startStoppable() (stop func()) {
	f.startWith(slurmSettings{settings: settings{services: []string{"gateway"}}})
	return f.servePipeline()
}

func (f *slurmFixture) servePipeline() (stop func()) {
	return f.muster.Serve("validate", "assemble", "slurm", "bind", "observe", "failure")
}

func (f *slurmFixture) backUp() (folder string) {
	folder = filepath.Join(f.t.TempDir(), "backup")
	f.muster.Command("backup", folder).Run(f.t)
	return folder
}

func testForgottenJob(f *slurmFixture) {
	stop := f.withFakeNodes(2).startStoppable()
	stop()
	backup := f.backUp()
	stop = f.servePipeline()
	f.Apply(f.job("train", 2))
	gang := f.awaitAllocated("train", 2)
	stop()

	f.muster.Restore(backup)
	f.muster.Serve("slurm")
	f.awaitPolls(3)
	assert.Equal(f.t, "RUNNING", f.state(gang.job), "while nobody can say whether its Pods run")
	f.muster.Serve("observe")
	f.awaitPolls(5)
	assert.Equal(f.t, "RUNNING", f.state(gang.job), "while its Pods run")

	f.nodes.Exit(0, gang.pods.Names()...)
	f.awaitReleased(gang.job)
}

func testReleasedJobRemembered(f *slurmFixture) {
	stop := f.withFakeNodes(1).startStoppable()
	f.Apply(f.job("train", 1))
	gang := f.awaitAllocated("train", 1)
	stop()
	backup := f.backUp()
	stop = f.servePipeline()
	f.nodes.Exit(0, gang.pods.Names()...)
	f.eventLog.Await(gang.id, events.Succeeded)
	f.awaitReleased(gang.job)
	stop()

	// observe does not run, so all that Muster learns about the gang is that its Slurm job has ended.
	f.muster.Restore(backup)
	f.muster.Serve("slurm", "bind", "gateway")
	f.eventually(func(c assert.TestingT) { assert.Equal(c, events.ReasonAllocationEnded, f.muster.Get(gang.id).Reason) })
	f.awaitPolls(2)
	assert.Empty(f.t, f.Kubectl("get", "job", "train", "-o", "jsonpath={.metadata.deletionTimestamp}"))
}
