//go:build e2e

package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func testSegment(f *slurmFixture) {
	// With no segment, four nodes would have to be those of one block.
	f.withFakeNodes(3).withFakeNodes(3).start()
	f.Apply(job("train", 4, forSlurm, annotated(sunk+"segment", "2")))
	inFirst := slices.DeleteFunc(f.awaitAllocated("train", 4).pods.Nodes(), func(node string) bool {
		return !slices.Contains(f.block.hosts(), f.hosts[node])
	})
	assert.Len(f.t, inFirst, 2, "the members in one of the two blocks")
}

func testCarriedOver(f *slurmFixture) {
	const gpu, class = "nvidia.com/gpu", "gpu.nvidia.com/class"
	f.withFakeNodes(4, func(n *corev1.Node) { n.Labels[class], n.Status.Allocatable[gpu] = "h100", resource.MustParse("4") }).start()
	f.Apply(f.job("train", 2, requesting("cpu", "1500m"), requesting("memory", "2Gi"),
		annotated(sunk+"comment", "hello"), annotated(sunk+"constraints", "b"), annotated(sunk+"timeout", "90"),
		annotated(sunk+"exclusive", "none"), annotated(sunk+"current-working-dir", "/var"),
		func(p *corev1.PodTemplateSpec) {
			p.Spec.Containers[0].Resources.Limits = corev1.ResourceList{gpu: resource.MustParse("3")}
			p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: class, Operator: corev1.NodeSelectorOpIn, Values: []string{"h100"}},
				}}},
			}}}
		}))
	gang := f.awaitAllocated("train", 2)
	assert.Equal(f.t, []string{f.node(1), f.node(3)}, gang.pods.Nodes(), "those with the feature")
	shown := f.slurm.Job(f.t, gang.job)
	for field, want := range map[string]string{
		"CPUs/Task": "2", "MinMemoryNode": "2G", "TresPerNode": "gres/gpu:h100:3", "Partition": f.block.partition(), "Comment": "hello",
		"Features": "b", "TimeLimit": "01:30:00", "OverSubscribe": "NO", "WorkDir": "/var", "Requeue": "0",
	} {
		assert.Equal(f.t, want, shown[field], field)
	}
	assert.Regexp(f.t, `^muster-\w+-`+f.Name+"-"+gang.id+`-1-\w+$`, shown["JobName"])
}

func testLonePodJob(f *slurmFixture) {
	f.withFakeNodes(2).start()
	f.Apply(pod("alone", f.memberEdits(annotated(sunk+"required-nodes", f.hosts[f.node(1)]))...))
	gang := f.awaitAllocated("alone", 1)
	assert.Equal(f.t, []string{f.node(1)}, gang.pods.Nodes())
	f.nodes.Exit(0, "alone")
	f.eventLog.Await(gang.id, events.Succeeded)
	f.awaitReleased(gang.job)
}

func testSubmittedJob(f *slurmFixture) {
	f.withFakeNodes(2).start()
	gang := f.awaitSubmitted(f.muster.Submit(f.jobFile(2, "")), 1)
	assert.Less(f.t, *gang.pods[0].Spec.TerminationGracePeriodSeconds, int64(24), "an unset grace period is made to fit")
	f.nodes.Exit(0, gang.pods.Names()...)
	assert.Equal(f.t, gang.job, f.eventLog.Await(gang.id, events.Succeeded).Gang.SlurmJobID)
	assert.Equal(f.t, []events.Kind{events.Queued, events.Placed, events.Bound, events.Running, events.Succeeded}, f.eventLog.Kinds(gang.id))
	f.awaitReleased(gang.job)

	gang = f.awaitSubmitted(f.muster.Submit(f.jobFile(2, "")), 1)
	f.muster.Command("cancel", gang.id).Run(f.t)
	f.eventLog.Await(gang.id, events.Cancelled)
	f.awaitReleased(gang.job)
}

func testIncompleteGang(f *slurmFixture) {
	f.withFakeNodes(3).start()
	f.Kubectl("create", "quota", "two", "--hard=pods=2")
	f.awaitOutput("0", "get", "quota", "two", "-o", "jsonpath={.status.used.pods}")
	f.Apply(f.job("train", 3))
	f.awaitEvent("Job/train", "SunkGangWaiting", "2 of 3")
	f.awaitUnbound("train", events.ReasonMembersMissing)
	assert.Empty(f.t, f.jobs())

	f.Kubectl("delete", "quota", "two")
	f.awaitAllocated("train", 3)
}

func (f *fixture) why(workload string) query.Explanation {
	f.t.Helper()
	return testbed.Decode[query.Explanation](f.t, f.muster.Command("why", "-o", "json", f.gang(workload)).Run(f.t))
}

func testPendingReason(f *slurmFixture) {
	f.withFakeNodes(2).start()
	other := f.occupyNodes("--time=60")
	f.Apply(f.job("train", 2, annotated(sunk+"timeout", "10")))
	job := f.awaitPending("train", "Resources")
	f.eventually(func(c assert.TestingT) {
		why := f.why("train")
		if assert.NotNil(c, why.EstimatedStart, "the expected start") {
			assert.WithinDuration(c, f.slurm.AllocatedAt(f.t, other).Add(time.Hour), *why.EstimatedStart, 2*time.Minute)
		}
	})
	f.awaitEvent("Pod/"+f.pods("train")[0].Name, "FailedScheduling", "Resources")
	f.awaitEvent("Pod/"+f.pods("train")[0].Name, "FailedScheduling", "expect")

	f.runSlurm("scancel", other)
	assert.Equal(f.t, job, f.awaitAllocated("train", 2).job)
}

func testSlurmPriority(f *slurmFixture) {
	f.withFakeNodes(2).start()
	other := f.occupyNodes()
	f.Apply(f.job("first", 2))
	f.awaitPending("first", "Resources")
	f.Apply(f.job("second", 2))
	second := f.awaitPending("second", "Priority")
	f.awaitPolls(3)
	assert.Nil(f.t, f.why("first").EstimatedStart, "behind a job with no time limit")

	f.runSlurm("scontrol", "update", "job="+second, "priority=1000")
	f.runSlurm("scancel", other)
	f.awaitAllocated("second", 2)
	f.awaitPending("first", "Resources")
}

func testReservation(f *slurmFixture) {
	f.withFakeNodes(2).start()
	f.createReservation(1, "nobody")
	f.Apply(pod("invited", f.memberEdits(annotated(sunk+"reservation", f.Name), annotated(sunk+"timeout", "10"))...))
	assert.Equal(f.t, []string{f.node(1)}, f.awaitAllocated("invited", 1).pods.Nodes())
}

func testExcludedNodes(f *slurmFixture) {
	// Slurm would choose from the start of the block, and Kubernetes does not know its first node.
	f.withFakeNodes(0).start()
	hosts := f.block.hosts()
	f.addNode(hosts[1], func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: "spare", Effect: corev1.TaintEffectNoSchedule}}
	})
	f.addNode(hosts[2], inRack("b"))
	f.addNode(hosts[3], inRack("a"))
	f.Kubectl("label", "node", f.node(0), "rack=a")
	f.Apply(f.job("train", 2, func(p *corev1.PodTemplateSpec) { p.Spec.NodeSelector = map[string]string{"rack": "a"} }))
	f.awaitUnbound("train", events.ReasonNoMatchingNodes)
	assert.Empty(f.t, f.jobs())

	f.Kubectl("label", "node", f.node(1), "rack=a", "--overwrite")
	assert.Equal(f.t, []string{f.node(1), f.node(2)}, f.awaitAllocated("train", 2).pods.Nodes())
}

func testFullNode(f *slurmFixture) {
	f.withFakeNodes(3).Apply(pod("lodger", boundByOtherScheduler(f.node(0))))
	f.start().Apply(f.job("train", 2))
	gang := f.awaitAllocated("train", 2)
	assert.Equal(f.t, []string{f.node(1), f.node(2)}, gang.pods.Nodes())
	assert.Equal(f.t, []string{gang.job}, f.jobs("--states=all"))
}

func testRequiredNodeCordoned(f *slurmFixture) {
	f.withFakeNodes(2).Kubectl("cordon", f.node(1))
	f.start().Apply(f.job("train", 1, annotated(sunk+"required-nodes", f.hosts[f.node(1)])))
	f.awaitUnbound("train", events.ReasonNoMatchingNodes)
	f.Kubectl("uncordon", f.node(1))
	assert.Equal(f.t, []string{f.node(1)}, f.awaitAllocated("train", 1).pods.Nodes())
}

func testRefusal(f *slurmFixture) {
	f.withFakeNodes(2).start()
	id := f.muster.Submit(f.jobFile(2, "annotations: {"+sunk+"partition: absent}"))
	assert.Regexp(f.t, "(?i)invalid partition", f.awaitEnd(id, events.Failed, events.ReasonAllocationRefused).Message)

	f.Apply(f.job("train", 2, annotated(sunk+"constraints", "absent")))
	assert.Regexp(f.t, "(?i)invalid feature", f.awaitEnd(f.gang("train"), events.Failed, events.ReasonAllocationRefused).Message)
	assert.Empty(f.t, f.pods("train").Bound().Names())
	f.awaitJobs()
}

func testSlurmIdentity(f *slurmFixture) {
	f.withFakeNodes(2).startWith(slurmSettings{settings: settings{
		top: fmt.Sprintf("queues: [{name: %s, slurm: {users: [1, 2], groups: [1, 2], accounts: [physics, biology]}}]", f.Name),
	}})
	for key, value := range map[string]string{"user-id": "0", "group-id": "0", "account": "finance", "priority": "1000"} {
		assert.Contains(f.t, f.submitRejected(f.jobFile(1, fmt.Sprintf("annotations: {%s%s: %q}", sunk, key, value))), key)
	}
	f.Apply(f.job("root", 1, annotated(sunk+"user-id", "0")))
	f.awaitInvalid("root", "user-id")

	f.Apply(f.job("plain", 1), f.job("chosen", 1, annotated(sunk+"user-id", "2"), annotated(sunk+"group-id", "2"), annotated(sunk+"account", "biology")))
	for workload, want := range map[string]string{"plain": "1 1 physics", "chosen": "2 2 biology"} {
		assert.Equal(f.t, want, f.runSlurm("squeue", "--noheader", "--format=%U %G %a", "--jobs="+f.awaitAllocated(workload, 1).job))
	}
}

func testHomogeneous(f *slurmFixture) {
	f.withFakeNodes(2).start()
	assert.Contains(f.t, f.submitRejected(fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s, pool: hpc, roles: [
		{name: a, image: busybox, resources: {cpu: 1, memory: 1Gi}}, {name: b, image: busybox, resources: {cpu: 2, memory: 1Gi}}]}`, f.Name)), "cpu")

	leader := testbed.JSON(f.t, template("serve", corev1.RestartPolicyAlways, f.memberEdits(requesting("cpu", "1"))))
	f.Apply(strings.Replace(f.serveSet(""), "workerTemplate:", "leaderTemplate: "+leader+", workerTemplate:", 1))
	f.awaitEvent("LeaderWorkerSet/serve", "SunkGangValidationFailed", "cpu")
	assert.Empty(f.t, f.pods("serve").Bound().Names())
	assert.Empty(f.t, f.jobs())
}

func testGracePeriod(f *slurmFixture) {
	f.withFakeNodes(1).start()
	rejection := f.submitRejected(f.jobFile(1, "gracePeriod: 24s"))
	for _, word := range []string{"24", "30", "killWait"} {
		assert.Contains(f.t, rejection, word)
	}
	f.Apply(f.job("unset", 1, func(p *corev1.PodTemplateSpec) { p.Spec.TerminationGracePeriodSeconds = nil }))
	f.awaitInvalid("unset", "30", "killWait")

	f.Apply(f.job("longest", 1, grace(23)))
	f.awaitAllocated("longest", 1)
}
