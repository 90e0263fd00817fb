package gang_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

func withEnd(report gang.Report, least int, phase gang.Phase, seq uint64) gang.Report {
	report.WorkloadEnd = &gang.WorkloadEnd{Demand: gang.Demand{Min: least, Phase: phase, Cause: "the Job is over"}, Seq: seq}
	return report
}

func TestAWorkloadsEndAndItsPodsEndsAreOneTransition(t *testing.T) {
	s := runningJob(t, gang.PhaseOpen, "a", "b")
	s.give(withEnd(s.pods(succeeded, "a", "b"), 2, gang.PhaseSucceeded, 1), "members succeeded")

	s = runningJob(t, gang.PhaseOpen, "a", "b")
	s.give(withEnd(both(s.pods(crashed, "a"), s.pods(deleted, "b")), 2, gang.PhaseFailed, 1), "members failed")
	assert.Equal(t, "a", s.last().FirstFailure.Pod)
}

func TestAWorkloadsEndMayFollowItsPodsEnds(t *testing.T) {
	s := runningJob(t, gang.PhaseOpen, "a")
	ended := s.pods(succeeded, "a")
	s.give(ended, "members")
	s.give(withEnd(ended, 1, gang.PhaseSucceeded, 1), "succeeded")
}

func TestAWorkloadsEndFreesItsGapsAndWaitsForItsLastPod(t *testing.T) {
	s := runningJob(t, gang.PhaseOpen, "a", "b")
	s.give(s.pods(crashed, "a"), "members")
	end := withEnd(s.pods(crashed), 2, gang.PhaseFailed, 1)
	s.give(end, "joining")
	s.give(end, "nothing")
	assert.Equal(t, []int{1}, s.BookedRanks())
	s.give(s.pods(deleted, "b"), "members failed")
}

func TestRostersAndAWorkloadsEndAreOrderedByTheirStream(t *testing.T) {
	s := runningJob(t, gang.PhaseOpen, "a")
	open := roster(1, gang.PhaseOpen)
	open.Seq = 4
	s.give(withEnd(s.pods(deleted), 1, gang.PhaseWithdrawn, 5), "")
	s.give(open, "nothing")

	open.Seq = 7 // the Job has been resumed
	s.give(open, "")
	s.give(withEnd(s.pods(deleted), 1, gang.PhaseWithdrawn, 6), "nothing")
	assert.Equal(t, gang.PhaseOpen, s.Adoption.Phase)
}
