//go:build e2e

package kubernetes

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

// TestSlurm has a real Slurm, whose nodes are four kubelets and fake nodes. It needs root.
func TestSlurm(t *testing.T) {
	suite := newSlurmSuite(t, 4)
	suite.cluster.StartLeaderWorkerSets(t)

	suite.runSerial(t, "a slurmctld outage fails no gang", suite.withFixture(testSlurmctldOutage))
	// These tests mostly wait for a grace period or for KillWait, so they all start at once, beside the others.
	var running sync.WaitGroup
	for name, run := range map[string]testFunc{
		"the guide's Job":                    suite.withFixture(testGuideJob),
		"the guide's LeaderWorkerSet":        suite.withFixture(testGuideLeaderWorkerSet),
		"a preemption stops every container": suite.withFixture(testSlurmPreemption),
		"the chart":                          suite.withFixture(testSlurmChart),
		"scancel deletes the Job":            suite.withFixture(testScancel),
		"the time limit deletes the Job":     suite.withFixture(testSlurmTimeLimit),
		"a node failure deletes the Job":     suite.withFixture(testSlurmNodeFailure),
		"a group forms again after scancel":  suite.withFixture(testGroupFormsAgain),
	} {
		running.Go(func() { suite.runSerial(t, name, run) })
	}
	t.Run("quick", func(t *testing.T) {
		suite.runParallel(t, map[string]testFunc{
			"a segment lands within blocks":           suite.withFixture(testSegment),
			"resources and annotations carry over":    suite.withFixture(testCarriedOver),
			"a lone Pod has a job":                    suite.withFixture(testLonePodJob),
			"a submitted gang has a job":              suite.withFixture(testSubmittedJob),
			"an incomplete gang has no job":           suite.withFixture(testIncompleteGang),
			"a pending job has Slurm's reason":        suite.withFixture(testPendingReason),
			"Slurm's priority decides":                suite.withFixture(testSlurmPriority),
			"a reservation decides":                   suite.withFixture(testReservation),
			"unusable nodes are excluded":             suite.withFixture(testExcludedNodes),
			"a node that is full is excluded":         suite.withFixture(testFullNode),
			"a required node that is cordoned waits":  suite.withFixture(testRequiredNodeCordoned),
			"a permanent refusal is in Slurm's words": suite.withFixture(testRefusal),
			"a queue lists its users and accounts":    suite.withFixture(testSlurmIdentity),
			"members must be homogeneous":             suite.withFixture(testHomogeneous),
			"a grace period must fit KillWait":        suite.withFixture(testGracePeriod),

			"a queue with no users is an ordinary user":  suite.withFixture(testOrdinaryRights("", "65534")),
			"a listed user has only its own rights":      suite.withFixture(testOrdinaryRights("users: [1], ", "1")),
			"a listed group adds no rights":              suite.withFixture(testOrdinaryRights("users: [1], groups: [2], ", "1")),
			"a queue has the partitions that it lists":   suite.withFixture(testListedRights),
			"an ordinary user's token submits as itself": suite.withFixture(testOrdinaryToken),
			"a plugin's refusal is an answer":            suite.withFixture(testPluginRefusals),

			"a restore spares a job whose Pods run":      suite.withFixture(testForgottenJob),
			"a restore deletes no Job that has finished": suite.withFixture(testReleasedJobRemembered),

			"deleting a Job cancels its job":            suite.withFixture(testJobDeleted),
			"deleting a pending Job cancels its job":    suite.withFixture(testPendingJobDeleted),
			"a preempted gang holds its nodes":          suite.withFixture(testPreemptedHolds),
			"a preempted gang is requeued, by policy":   suite.withFixture(testPreemptedRequeues),
			"a Pod on a dead node holds no job":         suite.withFixture(testDeadNode),
			"later Pods of a Job take the same nodes":   suite.withFixture(testLaterPodsInJob),
			"a replaced Pending Pod costs no place":     suite.withFixture(testPendingPodReplacedInLine),
			"Pods that run in turn share a job":         suite.withFixture(testPodsInTurn),
			"a replacement takes the same node":         suite.withFixture(testReplacementInJob),
			"a surplus Pod waits":                       suite.withFixture(testFixedSize),
			"a recreated group keeps its job":           suite.withFixture(testGroupKeepsJob),
			"a group that stays away loses its job":     suite.withFixture(testKeepAllocation),
			"an incompatible rollout gets a new job":    suite.withFixture(testIncompatibleRollout),
			"a group held by a partition keeps its job": suite.withFixture(testRolloutPartition),
			"replicas add and remove whole groups":      suite.withFixture(testReplicas),

			"a crash after submitting makes no second job": suite.withFixture(testLostReply(serviceCrashes)),
			"a lost reply makes no second job":             suite.withFixture(testLostReply(serviceSurvives)),
			"an expired token fails no gang":               suite.withFixture(testExpiredToken),
			"only an installation's own strays are swept":  suite.withFixture(testStrays),
			"calls per poll are bounded":                   suite.withFixture(testCallsPerPoll),

			"pinned CPUs are refused":                  suite.withFixture(testPinnedRefused),
			"another scheduler's pinned Pod is blamed": suite.withFixture(testPinnedPodOfOtherScheduler),
		})
	})
	running.Wait()
	assert.Empty(t, suite.slurm.Command("squeue", "--noheader").Run(t))
}
