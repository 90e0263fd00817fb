//go:build e2e

package kubernetes

import (
	"path/filepath"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

// startStoppable leaves only the gateway, which writes nothing, once stop is called.
func (s *slurmScene) startStoppable() (stop func()) {
	s.startWith(slurmSettings{settings: settings{services: []string{"gateway"}}})
	return s.servePipeline()
}

func (s *slurmScene) servePipeline() (stop func()) {
	return s.muster.Serve("validate", "assemble", "slurm", "bind", "observe", "failure")
}

func (s *slurmScene) backUp() (folder string) {
	folder = filepath.Join(s.t.TempDir(), "backup")
	s.muster.Command("backup", folder).Run(s.t)
	return folder
}

func testForgottenJob(s *slurmScene) {
	s.fake(2).startStoppable()()
	backup := s.backUp()
	stop := s.servePipeline()
	s.Apply(s.job("train", 2))
	gang := s.awaitAllocated("train", 2)
	stop()

	s.muster = s.muster.Restored(backup)
	s.muster.Serve("slurm")
	s.awaitPolls(3)
	assert.Equal(s.t, "RUNNING", s.state(gang.job), "while nobody can say whether its Pods run")
	s.muster.Serve("observe")
	s.awaitPolls(5)
	assert.Equal(s.t, "RUNNING", s.state(gang.job), "while its Pods run")

	s.nodes.Exit(0, gang.pods.Names()...)
	s.awaitReleased(gang.job)
}

func testReleasedJobRemembered(s *slurmScene) {
	stop := s.fake(1).startStoppable()
	s.Apply(s.job("train", 1))
	gang := s.awaitAllocated("train", 1)
	stop()
	backup := s.backUp()
	stop = s.servePipeline()
	s.nodes.Exit(0, gang.pods.Names()...)
	s.stories.Await(gang.id, events.Succeeded)
	s.awaitReleased(gang.job)
	stop()

	// With no observe, the end of its job is all that is learnt of the gang.
	s.muster = s.muster.Restored(backup)
	s.muster.Serve("slurm", "bind", "gateway")
	s.eventually(func(c assert.TestingT) { assert.Equal(c, events.ReasonAllocationEnded, s.muster.Get(gang.id).Reason) })
	s.awaitPolls(2)
	assert.Empty(s.t, s.Kubectl("get", "job", "train", "-o", "jsonpath={.metadata.deletionTimestamp}"))
}
