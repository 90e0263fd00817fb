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

func testSegment(s *slurmScene) {
	// With no segment, four nodes would have to be those of one block.
	s.fake(3).fake(3).start()
	s.Apply(job("train", 4, forSlurm, annotated(sunk+"segment", "2")))
	inFirst := slices.DeleteFunc(s.awaitAllocated("train", 4).pods.Nodes(), func(node string) bool {
		return !slices.Contains(s.block.hosts(), s.hosts[node])
	})
	assert.Len(s.t, inFirst, 2, "the members in one of the two blocks")
}

func testCarriedOver(s *slurmScene) {
	const gpu, class = "nvidia.com/gpu", "gpu.nvidia.com/class"
	s.fake(4, func(n *corev1.Node) { n.Labels[class], n.Status.Allocatable[gpu] = "h100", resource.MustParse("4") }).start()
	s.Apply(s.job("train", 2, requesting("cpu", "1500m"), requesting("memory", "2Gi"),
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
	gang := s.awaitAllocated("train", 2)
	assert.Equal(s.t, []string{s.node(1), s.node(3)}, gang.pods.Nodes(), "those with the feature")
	shown := s.slurm.Job(s.t, gang.job)
	for field, want := range map[string]string{
		"CPUs/Task": "2", "MinMemoryNode": "2G", "TresPerNode": "gres/gpu:h100:3", "Partition": s.block.partition(), "Comment": "hello",
		"Features": "b", "TimeLimit": "01:30:00", "OverSubscribe": "NO", "WorkDir": "/var", "Requeue": "0",
	} {
		assert.Equal(s.t, want, shown[field], field)
	}
	assert.Regexp(s.t, `^muster-\w+-`+s.Name+"-"+gang.id+`-1-\w+$`, shown["JobName"])
}

func testLonePodJob(s *slurmScene) {
	s.fake(2).start()
	s.Apply(pod("alone", s.member(annotated(sunk+"required-nodes", s.hosts[s.node(1)]))...))
	gang := s.awaitAllocated("alone", 1)
	assert.Equal(s.t, []string{s.node(1)}, gang.pods.Nodes())
	s.nodes.Exit(0, "alone")
	s.stories.Await(gang.id, events.Succeeded)
	s.awaitReleased(gang.job)
}

func testSubmittedJob(s *slurmScene) {
	s.fake(2).start()
	gang := s.awaitSubmitted(s.muster.Submit(s.jobFile(2, "")), 1)
	assert.Less(s.t, *gang.pods[0].Spec.TerminationGracePeriodSeconds, int64(24), "an unset grace period is made to fit")
	s.nodes.Exit(0, gang.pods.Names()...)
	assert.Equal(s.t, gang.job, s.stories.Await(gang.id, events.Succeeded).Gang.SlurmJobID)
	assert.Equal(s.t, []events.Kind{events.Queued, events.Placed, events.Bound, events.Running, events.Succeeded}, s.stories.Kinds(gang.id))
	s.awaitReleased(gang.job)

	gang = s.awaitSubmitted(s.muster.Submit(s.jobFile(2, "")), 1)
	s.muster.Command("cancel", gang.id).Run(s.t)
	s.stories.Await(gang.id, events.Cancelled)
	s.awaitReleased(gang.job)
}

func testIncompleteGang(s *slurmScene) {
	s.fake(3).start()
	s.Kubectl("create", "quota", "two", "--hard=pods=2")
	s.awaitOutput("0", "get", "quota", "two", "-o", "jsonpath={.status.used.pods}")
	s.Apply(s.job("train", 3))
	s.awaitEvent("Job/train", "SunkGangWaiting", "2 of 3")
	s.awaitUnbound("train", events.ReasonMembersMissing)
	assert.Empty(s.t, s.jobs())

	s.Kubectl("delete", "quota", "two")
	s.awaitAllocated("train", 3)
}

func (s *scene) why(workload string) query.Explanation {
	s.t.Helper()
	return testbed.Decode[query.Explanation](s.t, s.muster.Command("why", "-o", "json", s.gang(workload)).Run(s.t))
}

func testPendingReason(s *slurmScene) {
	s.fake(2).start()
	other := s.occupy("--time=60")
	s.Apply(s.job("train", 2, annotated(sunk+"timeout", "10")))
	job := s.awaitPending("train", "Resources")
	s.eventually(func(c assert.TestingT) {
		if why := s.why("train"); assert.NotNil(c, why.EstimatedStart, "the expected start") {
			assert.WithinDuration(c, s.slurm.Granted(s.t, other).Add(time.Hour), *why.EstimatedStart, 2*time.Minute)
		}
	})
	s.awaitEvent("Pod/"+s.pods("train")[0].Name, "FailedScheduling", "Resources")
	s.awaitEvent("Pod/"+s.pods("train")[0].Name, "FailedScheduling", "expect")

	s.run("scancel", other)
	assert.Equal(s.t, job, s.awaitAllocated("train", 2).job)
}

func testSlurmPriority(s *slurmScene) {
	s.fake(2).start()
	other := s.occupy()
	s.Apply(s.job("first", 2))
	s.awaitPending("first", "Resources")
	s.Apply(s.job("second", 2))
	second := s.awaitPending("second", "Priority")
	s.awaitPolls(3)
	assert.Nil(s.t, s.why("first").EstimatedStart, "behind a job with no time limit")

	s.run("scontrol", "update", "job="+second, "priority=1000")
	s.run("scancel", other)
	s.awaitAllocated("second", 2)
	s.awaitPending("first", "Resources")
}

func testReservation(s *slurmScene) {
	s.fake(2).start()
	s.reserve(1, "nobody")
	s.Apply(pod("invited", s.member(annotated(sunk+"reservation", s.Name), annotated(sunk+"timeout", "10"))...))
	assert.Equal(s.t, []string{s.node(1)}, s.awaitAllocated("invited", 1).pods.Nodes())
}

func testExcludedNodes(s *slurmScene) {
	// Slurm would choose from the start of the block, and Kubernetes does not know its first node.
	s.fake(0).start()
	hosts := s.block.hosts()
	s.addNode(hosts[1], func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: "spare", Effect: corev1.TaintEffectNoSchedule}}
	})
	s.addNode(hosts[2], inRack("b"))
	s.addNode(hosts[3], inRack("a"))
	s.Kubectl("label", "node", s.node(0), "rack=a")
	s.Apply(s.job("train", 2, func(p *corev1.PodTemplateSpec) { p.Spec.NodeSelector = map[string]string{"rack": "a"} }))
	s.awaitUnbound("train", events.ReasonNoMatchingNodes)
	assert.Empty(s.t, s.jobs())

	s.Kubectl("label", "node", s.node(1), "rack=a", "--overwrite")
	assert.Equal(s.t, []string{s.node(1), s.node(2)}, s.awaitAllocated("train", 2).pods.Nodes())
}

func testFullNode(s *slurmScene) {
	s.fake(3).Apply(pod("lodger", lodging(s.node(0))))
	s.start().Apply(s.job("train", 2))
	gang := s.awaitAllocated("train", 2)
	assert.Equal(s.t, []string{s.node(1), s.node(2)}, gang.pods.Nodes())
	assert.Equal(s.t, []string{gang.job}, s.jobs("--states=all"))
}

func testRequiredNodeCordoned(s *slurmScene) {
	s.fake(2).Kubectl("cordon", s.node(1))
	s.start().Apply(s.job("train", 1, annotated(sunk+"required-nodes", s.hosts[s.node(1)])))
	s.awaitUnbound("train", events.ReasonNoMatchingNodes)
	s.Kubectl("uncordon", s.node(1))
	assert.Equal(s.t, []string{s.node(1)}, s.awaitAllocated("train", 1).pods.Nodes())
}

func testRefusal(s *slurmScene) {
	s.fake(2).start()
	id := s.muster.Submit(s.jobFile(2, "annotations: {"+sunk+"partition: absent}"))
	assert.Regexp(s.t, "(?i)invalid partition", s.awaitEnd(id, events.Failed, events.ReasonAllocationRefused).Message)

	s.Apply(s.job("train", 2, annotated(sunk+"constraints", "absent")))
	assert.Regexp(s.t, "(?i)invalid feature", s.awaitEnd(s.gang("train"), events.Failed, events.ReasonAllocationRefused).Message)
	assert.Empty(s.t, s.pods("train").Bound().Names())
	s.awaitJobs()
}

func testSlurmIdentity(s *slurmScene) {
	s.fake(2).startWith(slurmSettings{settings: settings{
		top: fmt.Sprintf("queues: [{name: %s, slurm: {users: [1, 2], groups: [1, 2], accounts: [physics, biology]}}]", s.Name),
	}})
	for key, value := range map[string]string{"user-id": "0", "group-id": "0", "account": "finance", "priority": "1000"} {
		assert.Contains(s.t, s.rejection(s.jobFile(1, fmt.Sprintf("annotations: {%s%s: %q}", sunk, key, value))), key)
	}
	s.Apply(s.job("root", 1, annotated(sunk+"user-id", "0")))
	s.awaitInvalid("root", "user-id")

	s.Apply(s.job("plain", 1), s.job("chosen", 1, annotated(sunk+"user-id", "2"), annotated(sunk+"group-id", "2"), annotated(sunk+"account", "biology")))
	for workload, want := range map[string]string{"plain": "1 1 physics", "chosen": "2 2 biology"} {
		assert.Equal(s.t, want, s.run("squeue", "--noheader", "--format=%U %G %a", "--jobs="+s.awaitAllocated(workload, 1).job))
	}
}

func testHomogeneous(s *slurmScene) {
	s.fake(2).start()
	assert.Contains(s.t, s.rejection(fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s, pool: hpc, roles: [
		{name: a, image: busybox, resources: {cpu: 1, memory: 1Gi}}, {name: b, image: busybox, resources: {cpu: 2, memory: 1Gi}}]}`, s.Name)), "cpu")

	leader := testbed.JSON(s.t, template("serve", corev1.RestartPolicyAlways, s.member(requesting("cpu", "1"))))
	s.Apply(strings.Replace(s.groups(""), "workerTemplate:", "leaderTemplate: "+leader+", workerTemplate:", 1))
	s.awaitEvent("LeaderWorkerSet/serve", "SunkGangValidationFailed", "cpu")
	assert.Empty(s.t, s.pods("serve").Bound().Names())
	assert.Empty(s.t, s.jobs())
}

func testGracePeriod(s *slurmScene) {
	s.fake(1).start()
	rejection := s.rejection(s.jobFile(1, "gracePeriod: 24s"))
	for _, word := range []string{"24", "30", "killWait"} {
		assert.Contains(s.t, rejection, word)
	}
	s.Apply(s.job("unset", 1, func(p *corev1.PodTemplateSpec) { p.Spec.TerminationGracePeriodSeconds = nil }))
	s.awaitInvalid("unset", "30", "killWait")

	s.Apply(s.job("longest", 1, grace(23)))
	s.awaitAllocated("longest", 1)
}
