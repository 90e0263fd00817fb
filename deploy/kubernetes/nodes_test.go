//go:build e2e

package kubernetes

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// TestNodeConstraints has what Kubernetes 1.34 can do too.
func TestNodeConstraints(t *testing.T) {
	suite := newSuite(t)
	suite.cluster.Apply(t, priorityClasses)
	suite.cluster.Start(t, "scheduler")
	suite.runSerial(t, "older roles hold up only CSI volumes", testOlderRolesAndVolumes)
	suite.runParallel(t, map[string]testFunc{
		"kube-scheduler's nominee keeps its room": testNominee,
		"a nomination that is cleared frees it":   testClearedNomination,
		"a drain that is not yet seen":            testUnseenDrain,
		"a taint after the placement":             testTaintAfterPlacement,

		"attach limits":                        testAttachLimits,
		"a preemptor waits for a detach":       testAttachmentPreemption,
		"a shared volume is attached once":     testSharedAttachment,
		"a volume for one node":                testSingleNodeVolume,
		"a node's storage capacity":            testNodeStorageCapacity,
		"a zone's storage capacity":            testZoneStorageCapacity,
		"ReadWriteOncePod":                     testReadWriteOncePod,
		"ReadWriteOncePod and submitted gangs": testReadWriteOncePodSubmitted,
		"a disk with one writer on a node":     testInlineDisks,
	})
}

// TestNodeConstraints137 has what needs Kubernetes 1.37.
func TestNodeConstraints137(t *testing.T) {
	suite := newSuite(t, testbed.Kubernetes137)
	suite.cluster.Apply(t, priorityClasses)
	suite.cluster.Start(t, "scheduler")
	suite.runSerial(t, "older roles hold up devices", testOlderRolesAndDevices)
	suite.runParallel(t, map[string]testFunc{
		"plain GPU Pods run on both kinds of node": testExtendedResources,
		"the claim is as kube-scheduler makes it":  testExtendedClaimOfEachScheduler,
		"a GPU counts once":                        testGPUCountsOnce,
		"a claim preempts a plain GPU Pod":         testExtendedPreemption,
		"an undone start deletes its claims":       testExtendedClaimsOfAFailedStart,
		"a successor finishes or deletes claims":   testExtendedClaimsAfterACrash,
		"a tainted device is not handed out":       testDeviceTaintRule,
		"binding conditions are awaited":           testBindingConditions,
		"declared features":                        testDeclaredFeatures,
		"a CSI driver that must be installed":      testMissingCSIDriver,
		"kube-scheduler's nominee keeps its room":  testNominee,
	})
}

// awaitBooked waits until "muster nodes" shows so much of a resource as booked on a node, as "BOOKED/TOTAL".
func (f *fixture) awaitBooked(node, resource, want string) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) {
		got := "no such node"
		for _, listed := range testbed.Decode[query.Page[query.Node]](f.t, f.muster.Command("nodes", "-o", "json").Run(f.t)).Items {
			if listed.Name == node {
				got = cmp.Or(listed.Allocated[resource], "0") + "/" + cmp.Or(listed.Allocatable[resource], "0")
			}
		}
		assert.Equal(c, want, got, "%s on %s", resource, node)
	})
}

// awaitWhy waits until "muster why" has the text.
func (f *fixture) awaitWhy(gang, text string) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) {
		output, _ := f.muster.Command("why", "-o", "json", gang).Try() // The gang may not exist yet.
		assert.Contains(c, output, text)
	})
}

// withoutRights takes some resources out of Muster's role for reading, until the returned function is called.
func (f *fixture) withoutRights(resources ...string) (restore func()) {
	const name = "kube-public:muster:watch"
	role := testbed.Decode[rbacv1.ClusterRole](f.t, f.Kubectl("get", "clusterrole", name, "-o", "json"))
	setRules := func(rules []rbacv1.PolicyRule) {
		f.Kubectl("patch", "clusterrole", name, "--type=merge", "-p", `{"rules": `+testbed.JSON(f.t, rules)+"}")
	}
	var older []rbacv1.PolicyRule
	for _, rule := range role.Rules {
		rule.Resources = slices.DeleteFunc(slices.Clone(rule.Resources), func(r string) bool { return slices.Contains(resources, r) })
		if len(rule.Resources) > 0 {
			older = append(older, rule)
		}
	}
	setRules(older)
	restore = func() { setRules(role.Rules) }
	f.t.Cleanup(restore)
	return restore
}

func testOlderRolesAndVolumes(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).withDevices()
	restore := f.withoutRights("csinodes", "csidrivers", "csistoragecapacities", "volumeattachments", "devicetaintrules")
	f.start().muster.AllowForbidden = true
	f.Apply(f.resourceSlice(f.node(0), "a"), f.disks(corev1.ReadWriteOnce, "data"))
	f.Apply(job("disk", 1, small, mountClaims("data")), job("device", 1, claimFromTemplate("one")))
	f.awaitRunning("device", 1) // This cluster has no DeviceTaintRules to read.
	f.awaitWhy(f.gang("disk"), "lacks the right to list and watch csinodes.storage.k8s.io")
	f.awaitUnbound("disk", events.ReasonClaimsNotReady)
	restore()
	f.awaitRunning("disk", 1)
}

func testOlderRolesAndDevices(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).withGPUClass()
	restore := f.withoutRights("devicetaintrules")
	f.Apply(f.resourceSlice(f.node(0), "a", "a"))
	f.start().muster.AllowForbidden = true
	f.Apply(job("claim", 1, claimFromTemplate("one")), job("plain", 1, f.gpus(1)))
	assert.Contains(t, f.awaitUnbound("claim", events.ReasonClaimsNotReady), "lacks the right to list and watch devicetaintrules.resource.k8s.io")
	f.awaitUnbound("plain", events.ReasonNeverFits)
	restore()
	f.awaitRunning("claim", 1)
	f.awaitRunning("plain", 1)
}

var byKubeScheduler = scheduler(corev1.DefaultSchedulerName)

func testNominee(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).start()
	f.Apply(pod("quick", byKubeScheduler, cpu("2"), class("low")), pod("slow", byKubeScheduler, cpu("2"), class("low")))
	f.awaitSelected("", 2, 0)
	f.awaitBooked(f.node(0), "cpu", "4/4")
	f.Apply(pod("ours", cpu("2"), class("high")))
	f.awaitUnbound("ours", events.ReasonInsufficientResources)

	f.nodes.KeepTerminating.Store(true)
	f.Apply(pod("urgent", byKubeScheduler, class("high")))
	f.awaitOutput(f.node(0), "get", "pod", "urgent", "-o", "jsonpath={.status.nominatedNodeName}")
	f.Kubectl("delete", "pod", "quick", "--force")
	f.awaitBooked(f.node(0), "cpu", "6/4")
	assert.Contains(t, f.awaitUnbound("ours", events.ReasonInsufficientResources), "other schedulers' Pods")

	f.nodes.KeepTerminating.Store(false)
	f.awaitPods("urgent", 1, 0)
	f.awaitBooked(f.node(0), "cpu", "4/4")
	assert.NotContains(t, f.eventLog.Kinds(f.gang("ours")), events.Placed)
}

func testClearedNomination(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	nominate := func(node string) { f.nodes.PatchStatus("stranger", "nominatedNodeName: "+node) }
	f.Apply(pod("stranger", scheduler("other"), cpu("1")))
	nominate(f.node(0))
	f.awaitBooked(f.node(0), "cpu", "1/4")
	nominate(f.node(1))
	f.awaitBooked(f.node(0), "cpu", "0/4")
	f.awaitBooked(f.node(1), "cpu", "1/4")

	f.Apply(pod("friend", small, func(p *corev1.PodTemplateSpec) {
		near := corev1.PodAffinityTerm{
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{workloadLabel: "stranger"}},
			TopologyKey:   corev1.LabelHostname,
		}
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{near}}}
	}), job("train", 2))
	assert.Contains(t, f.awaitUnbound("friend", events.ReasonInsufficientResources), "no Pod that its affinity asks for")
	f.awaitUnbound("train", events.ReasonInsufficientResources)
	nominate("null")
	f.awaitRunning("train", 2)
}

func testUnseenDrain(t *testing.T, suite testSuite) {
	proxy := suite.cluster.Proxy(t, "")
	lag := proxy.LagWatch("nodes")
	f := suite.newFakeFixture(t, 2).startWith(settings{proxy: proxy})
	f.Apply(podGroup("pair", "minMember: 2"), deployment("pair", 2))
	f.awaitRunning("pair", 2)

	lag()
	f.Kubectl("drain", f.node(0))
	f.eventually(func(c assert.TestingT) {
		assert.Contains(c, testbed.JSON(t, f.muster.Get(f.gang("pair")).Members), "its node has been cordoned")
	})
	f.awaitPods("pair", 1, 1)
	f.Kubectl("uncordon", f.node(0))
	f.awaitPods("pair", 2, 0)
}

// The gang stays placed for as long as its volume is not provisioned.
func testTaintAfterPlacement(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).start()
	f.Apply(f.storageClass("provisioner: test/none"), volumeClaim("data", f.Name), job("train", 1, mountClaim("data")))
	f.awaitOutput(f.node(0), "get", "pvc", "data", "-o", selectedNode)
	f.Kubectl("taint", "node", f.node(0), "broken:NoSchedule")
	requeued := f.eventLog.Await(f.gang("train"), events.Requeued).Gang
	assert.Equal(t, events.ReasonLostRace, requeued.Reason)
	assert.Contains(t, requeued.Message, "its node now has the taint broken:NoSchedule")
	f.awaitUnbound("train", events.ReasonNoMatchingNodes)
}

// restartingAllContainers needs a feature that a node must declare.
func restartingAllContainers(p *corev1.PodTemplateSpec) {
	main := &p.Spec.Containers[0]
	main.RestartPolicy = new(corev1.ContainerRestartPolicyNever)
	main.RestartPolicyRules = []corev1.ContainerRestartRule{{
		Action:    corev1.ContainerRestartRuleActionRestartAllContainers,
		ExitCodes: &corev1.ContainerRestartRuleOnExitCodes{Operator: corev1.ContainerRestartRuleOnExitCodesOpIn, Values: []int32{42}},
	}}
}

func testDeclaredFeatures(t *testing.T, suite testSuite) {
	const feature = "RestartAllContainersOnContainerExits"
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(job("train", 1, restartingAllContainers))
	assert.Contains(t, f.awaitUnbound("train", events.ReasonNoMatchingNodes), "2 whose kubelet does not declare the feature "+feature)
	f.Kubectl("patch", "node", f.node(1), "--subresource=status", "-p", "status: {declaredFeatures: ["+feature+"]}")
	_, pods := f.awaitRunning("train", 1)
	assert.Equal(t, []string{f.node(1)}, pods.Nodes())
}
