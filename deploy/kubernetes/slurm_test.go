//go:build e2e

package kubernetes

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

// TestSlurm has a real Slurm, whose nodes are four kubelets and fake nodes. It needs root.
func TestSlurm(t *testing.T) {
	b := newSlurmBed(t, 4)
	b.cluster.StartLeaderWorkerSets(t)

	b.alone(t, "a slurmctld outage fails no gang", b.play(testSlurmctldOutage))
	// These mostly wait for a grace period or for KillWait, so they all start at once, beside the rest.
	var running sync.WaitGroup
	for name, run := range map[string]test{
		"the guide's Job":                    b.play(testGuideJob),
		"the guide's LeaderWorkerSet":        b.play(testGuideLeaderWorkerSet),
		"a preemption stops every container": b.play(testSlurmPreemption),
		"the chart":                          b.play(testSlurmChart),
		"scancel deletes the Job":            b.play(testScancel),
		"the time limit deletes the Job":     b.play(testSlurmTimeLimit),
		"a node failure deletes the Job":     b.play(testSlurmNodeFailure),
		"a group forms again after scancel":  b.play(testGroupFormsAgain),
	} {
		running.Go(func() { b.alone(t, name, run) })
	}
	t.Run("quick", func(t *testing.T) {
		b.together(t, map[string]test{
			"a segment lands within blocks":           b.play(testSegment),
			"resources and annotations carry over":    b.play(testCarriedOver),
			"a lone Pod has a job":                    b.play(testLonePodJob),
			"a submitted gang has a job":              b.play(testSubmittedJob),
			"an incomplete gang has no job":           b.play(testIncompleteGang),
			"a pending job has Slurm's reason":        b.play(testPendingReason),
			"Slurm's priority decides":                b.play(testSlurmPriority),
			"a reservation decides":                   b.play(testReservation),
			"unusable nodes are excluded":             b.play(testExcludedNodes),
			"a node that is full is excluded":         b.play(testFullNode),
			"a required node that is cordoned waits":  b.play(testRequiredNodeCordoned),
			"a permanent refusal is in Slurm's words": b.play(testRefusal),
			"a queue lists its users and accounts":    b.play(testSlurmIdentity),
			"members must be homogeneous":             b.play(testHomogeneous),
			"a grace period must fit KillWait":        b.play(testGracePeriod),

			"a queue with no users is an ordinary user":  b.play(testOrdinaryRights("", "65534")),
			"a listed user has only its own rights":      b.play(testOrdinaryRights("users: [1], ", "1")),
			"a listed group adds no rights":              b.play(testOrdinaryRights("users: [1], groups: [2], ", "1")),
			"a queue has the partitions that it lists":   b.play(testListedRights),
			"an ordinary user's token submits as itself": b.play(testOrdinaryToken),
			"a plugin's refusal is an answer":            b.play(testPluginRefusals),

			"a restore spares a job whose Pods run":      b.play(testForgottenJob),
			"a restore deletes no Job that has finished": b.play(testReleasedJobRemembered),

			"deleting a Job cancels its job":            b.play(testJobDeleted),
			"deleting a pending Job cancels its job":    b.play(testPendingJobDeleted),
			"a preempted gang holds its nodes":          b.play(testPreemptedHolds),
			"a preempted gang is requeued, by policy":   b.play(testPreemptedRequeues),
			"a Pod on a dead node holds no job":         b.play(testDeadNode),
			"later Pods of a Job take the same nodes":   b.play(testLaterPodsInJob),
			"a replaced Pending Pod costs no place":     b.play(testPendingPodReplacedInLine),
			"Pods that run in turn share a job":         b.play(testPodsInTurn),
			"a replacement takes the same node":         b.play(testReplacementInJob),
			"a surplus Pod waits":                       b.play(testFixedSize),
			"a recreated group keeps its job":           b.play(testGroupKeepsJob),
			"a group that stays away loses its job":     b.play(testKeepAllocation),
			"an incompatible rollout gets a new job":    b.play(testIncompatibleRollout),
			"a group held by a partition keeps its job": b.play(testRolloutPartition),
			"replicas add and remove whole groups":      b.play(testReplicas),

			"a crash after submitting makes no second job": b.play(testLostReply(true)),
			"a lost reply makes no second job":             b.play(testLostReply(false)),
			"an expired token fails no gang":               b.play(testExpiredToken),
			"only an installation's own strays are swept":  b.play(testStrays),
			"calls per poll are bounded":                   b.play(testCallsPerPoll),

			"pinned CPUs are refused":                  b.play(testPinnedRefused),
			"another scheduler's pinned Pod is blamed": b.play(testPinnedLodger),
		})
	})
	running.Wait()
	assert.Empty(t, b.slurm.Command("squeue", "--noheader").Run(t))
}
