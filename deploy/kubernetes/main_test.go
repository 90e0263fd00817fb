//go:build e2e

// Package kubernetes tests the muster binary and the Helm chart on a real Kubernetes,
// alone and under a real Slurm. docs/helm.md says how to run it.
package kubernetes

import (
	"flag"
	"log"
	"testing"

	"github.com/muster-scheduler/muster/deploy/testbed"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// TestFakeNodes has a real control plane, and nodes with no kubelet.
func TestFakeNodes(t *testing.T) {
	suite := newSuite(t)
	suite.cluster.StartLeaderWorkerSets(t)
	suite.cluster.Apply(t, priorityClasses)

	suite.runSerial(t, "an API server restart in mid-gang ends in a whole gang or none", testAPIServerRestart)
	suite.runParallel(t, fakeNodeTests)
}

// fakeNodeTests are the subtests of TestFakeNodes that can share the cluster at the same time.
var fakeNodeTests = map[string]testFunc{
	"the chart refuses bad values": testChartValues,

	"a quota refusal undoes the start":              testQuota,
	"a missing namespace undoes the start":          testMissingNamespace,
	"a refused Binding undoes the start":            testRefusedBinding,
	"Armada's names, services and ingress":          testArmadaObjects,
	"finished Pods go after keepFinishedPods":       testKeepFinishedPods,
	"a gang spans two clusters, and stops on both":  testTwoClusters,
	"a vanished Pod fails its gang":                 testVanishedPod,
	"a vanished Pod restarts its gang, by policy":   testVanishedPodRestart,
	"a silent cluster fails or restarts its gangs":  testSilentCluster,
	"kill -9 of bind in the middle of a Job":        testBindKilled(startJob),
	"kill -9 of bind in the middle of a submission": testBindKilled(startSubmitted),

	"a selector from admission is honoured": testAdmittedSelector,
	"so is an overhead":                     testAdmittedOverhead,
	"one that fits costs no attempt":        testAdmittedPodsThatFit,

	"SUNK's Job":                    testSunkJob,
	"SUNK's LeaderWorkerSet":        testSunkLeaderWorkerSet,
	"the PodGroup page's manifests": testPodGroupPage,

	"a gang of 10 with room for 8 binds none": testTooLarge,
	"competing gangs take turns":              testCompetingGangs,

	"a Job has the usual story":          testJobEvents,
	"a lone Pod is a gang of one":        testLonePod,
	"later Pods of a Job join singly":    testLaterPods,
	"a succeeded member still counts":    testSucceededMember,
	"a suspended Job lets go":            testSuspendedJob,
	"a deleted Job lets go":              testDeletedJob,
	"kubectl describe tells the story":   testDescribe,
	"a PodGroup wins over the owner":     testPodGroupOverJobs,
	"surplus Pods join as they fit":      testSurplusPods,
	"gated Pods are not present":         testGatedPods,
	"a recreated PodGroup is a new gang": testRecreatedPodGroup,
	"a PodGroup with no Pods lets go":    testPodGroupWithoutPods,
	"scheduleTimeoutSeconds":             testTimeout("scheduleTimeoutSeconds"),
	"schedulingTimeoutSeconds":           testTimeout("schedulingTimeoutSeconds"),
	"Volcano's PodGroup, installed late": testVolcano,
	"a recreated group is a new gang":    testRecreatedGroup,
	"LeaderReady is told so":             testLeaderReady,
	"another scheduler's member is told": testForeignMember,

	"a replacement takes over the slot":       testReplacement,
	"a replacement goes before a newcomer":    testReplacementGoesFirst,
	"a gang with no room to heal lets go":     testNotReplaced,
	"two lost nodes are replaced in a rack":   testTwoNodesLost,
	"a preempted Job runs again":              testPreemptedJob(nil),
	"so does one with a podFailurePolicy":     testPreemptedJob(failOnAnyExit),
	"an undone start is no failure of a Job":  testUndoneStartOfAJob,
	"nor is the stop of a crash's survivors":  testSurvivorsOfACrash,
	"a Pod that cannot be patched is stopped": testUnchangeablePod,
	"a refused Pod is replaced elsewhere":     testRefusedPodOfAJob,
	"a stale minimum stops nobody":            testScaledDown,
	"an older store stops nobody":             testOlderStore,
	"a Pod at work is left to start":          testSlowStarts,
	"a failed pull is tried again":            testPullErrors,
	"a node that refuses a Pod is avoided":    testRefusingNode,
	"a waiting gang outlives one of its Pods": testWaitingPodReplaced,

	"priority preempts a whole gang":         testPriority,
	"a default gang spares a plain Pod":      testPlainPodIsSpared,
	"preemptionPolicy Never waits":           testPreemptNever,
	"victims that break no budget go first":  testDisruptionBudget,
	"other schedulers' Pods take room":       testOtherSchedulers,
	"taints need a toleration":               testTaints,
	"nodes come and go":                      testNodesComeAndGo,
	"a cordon closes a node":                 testCordon,
	"node affinity":                          testNodeAffinity,
	"host ports":                             testHostPorts,
	"Pod anti-affinity":                      testAntiAffinity,
	"Pod affinity":                           testPodAffinity,
	"topology spread":                        testSpread,
	"an unsupported constraint is a reason":  testUnsupportedConstraint,
	"a queue keeps to its listed namespaces": testQueueNamespaces,

	"devices count in all or nothing":        testDevices,
	"devices that every node reaches":        testRemoteDevices,
	"a shared claim is allocated once":       testSharedClaim,
	"a claim's selector picks its node":      testDeviceSelector,
	"preemption releases devices":            testDevicePreemption,
	"a failed start releases devices":        testDevicesOfAFailedStart,
	"a refused joiner releases devices":      testDevicesOfARefusedJoiner,
	"a submitted gang has claims":            testSubmittedClaims,
	"a zonal volume picks the zone":          testZonalVolume,
	"a volume is provisioned before a start": testProvisioning,
	"a volume that never comes undoes it":    testProvisioningFails,
	"local volumes are bound before a start": testLocalVolumes,

	"a LeaderWorkerSet's exclusive placement": testExclusiveGroups,

	"a Kueue pod group is one gang":               testKueueGroup,
	"KAI's minimum is honoured":                   testKAIMinimum,
	"only Pods that lack nodes are Unschedulable": testUnschedulable,
	"a preemptor's Pods are nominated":            testNominatedNodes,
}

// TestKubernetes137 has the control plane of Kubernetes 1.37, whose first build is slow, and nodes with no kubelet.
func TestKubernetes137(t *testing.T) {
	suite := newSuite(t, testbed.Kubernetes137)
	suite.cluster.Apply(t, priorityClasses)
	t.Run("features", func(t *testing.T) { suite.runParallel(t, kubernetes137Tests) })
	suite.runSerial(t, "Muster starts what kube-scheduler does", testAgainstKubeScheduler)
}

// kubernetes137Tests are the subtests of TestKubernetes137 that can share the cluster at the same time.
var kubernetes137Tests = map[string]testFunc{
	"minCount, topology, priority and conditions": testNativeGroup,
	"a group that is being deleted is placed":     testGroupBeingDeleted,
	"the basic policy":                            testBasicGroup,
	"a group's claim is allocated once":           testGroupClaim,
	"so is one from a group's template":           testGroupClaimTemplate,
	"a composite has a rule at each level":        testComposite,
	"a composite starts the groups that fit":      testCompositeChoice,
	"a composite is preempted whole":              testCompositePreemption("all", 0),
	"on request too":                              testCompositePreemptedOnRequest,
	"or a group at a time":                        testCompositePreemption("single", 4),
	"a Job's spec.scheduling":                     testJobScheduling,
	"a Job takes its parent's Workload":           testParentWorkload,
}

// TestRealNodes has two kubelets, which run real containers. It needs root.
func TestRealNodes(t *testing.T) {
	suite := newSuite(t, "KUBELETS=2", "NODE_GRACE=25s")
	suite.cluster.StartLeaderWorkerSets(t)
	suite.cluster.Apply(t, priorityClasses)
	t.Run("powered", func(t *testing.T) {
		suite.runParallel(t, map[string]testFunc{
			"Armada's gang":                          testArmadaGang,
			"the leader example":                     testLeaderExample,
			"the leader resolves before it is Ready": testLeaderBeforeReady,
			"logs outlast a failure":                 testLogsAfterFailure,
			"a bad image undoes the start":           testBadImage,
			"a Job is preempted three times":         testJobPreemptedThrice,
			"so is a LeaderWorkerSet":                testLeaderWorkerSetPreemptedThrice,
			"a stopped member's long output":         testLongOutputOfAStoppedMember,
			"the chart":                              testChart,
		})
	})
	suite.runSerial(t, "a power cut ends in a whole gang or none", testPowerCut)
}

func newSuite(t *testing.T, env ...string) testSuite {
	suite := testSuite{program: testbed.BuildMuster(t), cluster: testbed.StartCluster(t, env...)}
	suite.cluster.InstallAccounts(t)
	return suite
}
