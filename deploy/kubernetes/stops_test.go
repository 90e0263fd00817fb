//go:build e2e

package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

var requeued = annotated("muster.dev/on-preemption", "requeue")

// fragile is a Job that its first failure ends.
func fragile(name string, size int32, edits ...edit) *batchv1.Job {
	j := job(name, size, edits...)
	j.Spec.BackoffLimit = new(int32(0))
	return j
}

func (s *scene) assertNoFailureCounted(name string) {
	s.t.Helper()
	status := testbed.Decode[batchv1.Job](s.t, s.Kubectl("get", "job", name, "-o", "json")).Status
	assert.Zero(s.t, status.Failed, "failed Pods")
	assert.Empty(s.t, status.Conditions)
}

// awaitDisrupted needs the fake nodes to linger.
func (s *scene) awaitDisrupted(reason string, pods ...corev1.Pod) {
	s.t.Helper()
	for _, pod := range pods {
		s.eventually(func(c assert.TestingT) { assert.NotNil(c, s.Pod(pod.Name).DeletionTimestamp, pod.Name) })
		assert.Equal(s.t, "True/"+reason, testbed.Condition(s.Pod(pod.Name), corev1.DisruptionTarget))
	}
}

func uids(pods testbed.Pods) (list []types.UID) {
	for _, pod := range pods {
		list = append(list, pod.UID)
	}
	return list
}

func testPreemptedJob(policy *batchv1.PodFailurePolicy) test {
	return func(t *testing.T, b bed) {
		s := b.fake(t, 3).start()
		train := fragile("train", 3, requeued)
		train.Spec.PodFailurePolicy = policy
		s.Apply(train)
		id, _ := s.awaitRunning("train", 3)

		s.Apply(pod("urgent", class("high")))
		s.awaitRunning("urgent", 1)
		s.awaitPods("train", 0, 3)
		s.nodes.Exit(0, "urgent")
		s.stories.AwaitAttempt(id, 2)
		s.assertNoFailureCounted("train")
		s.nodes.Exit(0, s.awaitPods("train", 3, 0).Names()...)
		s.stories.Await(id, events.Succeeded)
	}
}

var failOnAnyExit = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
	Action:      batchv1.PodFailurePolicyActionFailJob,
	OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpNotIn, Values: []int32{0}},
}}}

func testUndoneStartOfAJob(t *testing.T, b bed) {
	s := b.fake(t, 2).startWith(settings{top: "startTimeout: 3s"})
	s.nodes.Stall.Store(true)
	s.nodes.Linger.Store(true)
	s.Apply(fragile("train", 2))
	pods := s.awaitBound(workloadLabel+"=train", 2)
	s.awaitDisrupted("TerminationByScheduler", pods...)
	s.nodes.Linger.Store(false)
	assert.Contains(t, s.awaitEnd(s.gang("train"), events.Failed, events.ReasonStartTimeout).Message, "its kubelet has not reported on it")
	s.awaitPods("train", 0, 2)
	s.assertNoFailureCounted("train")
}

// The Job's first failure is the crash, and it can bear no other.
func testSurvivorsOfACrash(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	train := job("train", 3, annotated("muster.dev/on-member-failure", "restart-gang"))
	train.Spec.BackoffLimit = new(int32(1))
	s.Apply(train)
	id, pods := s.awaitRunning("train", 3)
	s.nodes.Exit(1, pods[0].Name)
	s.stories.AwaitAttempt(id, 2)
	s.awaitOutput("1", "get", "job", "train", "-o", "jsonpath={.status.failed}")
}

func testPyTorchJobsPodsAreHidden(t *testing.T, b bed) {
	const listedBy = "training.kubeflow.org/operator-name"
	s := b.fake(t, 1).start()
	own := s.owner("PyTorchJob", "", "pytorchReplicaSpecs: {Master: {}}")
	s.Apply(own(pod("master", labelled(workload.ReplicaType, "master"), labelled(listedBy, "pytorchjob-controller"))))
	id, pods := s.awaitRunning("train", 1)
	s.nodes.Linger.Store(true)
	s.muster.Command("preempt", id).Run(t)
	s.awaitDisrupted(corev1.PodReasonPreemptionByScheduler, pods...)
	assert.NotContains(t, s.Pod("master").Labels, listedBy)
}

func testScaledDown(t *testing.T, b bed) {
	s := b.fake(t, 5).startWith(settings{top: "startTimeout: 3s"})
	s.Apply(podGroup("serve", "minMember: 5"), deployment("serve", 5))
	id, _ := s.awaitRunning("serve", 5)
	s.Kubectl("scale", "deployment/serve", "--replicas=3")
	left := s.awaitPods("serve", 3, 0)

	s.awaitEvent("PodGroup/serve", "LeftRunning", "the other 3 are left running")
	s.Apply(job("next", 2))
	s.awaitRunning("next", 2)
	assert.Equal(t, uids(left), uids(s.pods("serve").Running()))
	assert.Equal(t, events.StateRunning, s.muster.Get(id).State)
}

// Each member writes one line as it starts, and one as it is stopped.
func saving(then string) string {
	return `trap "echo saved $HOSTNAME; exit 1" TERM; echo started; ` + then + `; while :; do sleep 0.1; done`
}

func patient(p *corev1.PodTemplateSpec) { p.Spec.TerminationGracePeriodSeconds = new(int64(20)) }

func (s *scene) awaitLogs(id string, attempt int, lines ...string) {
	s.t.Helper()
	s.eventually(func(c assert.TestingT) {
		out := s.muster.Command("logs", fmt.Sprint("--attempt=", attempt), id).Run(s.t)
		for _, line := range lines {
			assert.Equal(c, 1, strings.Count(out, line), "%q in:\n%.2000s", line, out)
		}
	})
}

// preemptThrice has an urgent Pod take a workload's room. Its members hold a host port on both real nodes.
func (s *scene) preemptThrice(workload string, port edit, after func(id string, round int)) {
	s.t.Helper()
	for round := 1; round <= 3; round++ {
		id := s.awaitPods(workload, 2, 0)[0].Annotations["muster.dev/gang"]
		attempt := s.muster.Get(id).Attempt
		s.awaitLogs(id, attempt, "[0] started", "[1] started")
		urgent := fmt.Sprint("urgent-", round)
		s.Apply(pod(urgent, class("high"), cpu("10m"), port, command("true")))
		s.stories.Await(s.gang(urgent), events.Succeeded)
		assert.Contains(s.t, s.stories.Kinds(id), events.Preempting)
		s.awaitLogs(id, attempt, "[0] started", "[0] saved", "[1] saved")
		after(id, round)
	}
	s.awaitPods(workload, 2, 0)
}

func holding(port int32) edit {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: port, HostPort: port}}
	}
}

func testJobPreemptedThrice(t *testing.T, b bed) {
	s := b.in(t, "").start()
	s.Apply(fragile("train", 2, requeued, cpu("10m"), holding(9001), command("sh", "-c", saving(":")), patient))
	s.preemptThrice("train", holding(9001), func(id string, round int) {
		s.stories.AwaitAttempt(id, round+1)
		s.assertNoFailureCounted("train")
	})
}

func testLeaderWorkerSetPreemptedThrice(t *testing.T, b bed) {
	s := b.in(t, "").start()
	member := template("serve-0", corev1.RestartPolicyAlways, []edit{cpu("10m"), holding(9002), command("sh", "-c", saving(":")), patient})
	s.Apply(fmt.Sprintf(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: serve},
		spec: {leaderWorkerTemplate: {size: 2, workerTemplate: %s}}}`, testbed.JSON(t, member)))
	s.preemptThrice("serve-0", holding(9002), func(id string, _ int) { s.awaitEnd(id, events.Failed, events.ReasonPreempted) })
	s.awaitOutput("1", "get", "leaderworkerset", "serve", "-o", "jsonpath={.status.readyReplicas}")
}

func testLongOutputOfAStoppedMember(t *testing.T, b bed) {
	s := b.in(t, "").start()
	id := s.muster.Submit(strings.Replace(s.containers(1, saving("seq -w 100000"), "", ""), "gracePeriod: 1s", "gracePeriod: 20s", 1))
	s.stories.Await(id, events.Running)
	s.awaitLogs(id, 1, "100000\n")
	s.muster.Command("cancel", id).Run(t)
	s.stories.Await(id, events.Cancelled)
	s.awaitLogs(id, 1, "only the end of this output was kept", "100000\n", "saved")
}

func testUnchangeablePod(t *testing.T, b bed) {
	s := b.fake(t, 1).start()
	s.Apply(job("train", 1))
	id, pods := s.awaitRunning("train", 1)
	s.Apply(fmt.Sprintf(`
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]},
  validations: [{expression: "has(oldObject.metadata.deletionTimestamp)", message: Pods are frozen}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [Deny]}}`, s.Name))
	s.eventually(func(c assert.TestingT) {
		_, err := s.Command("label", "pod", pods[0].Name, "probe=1", "--dry-run=server").Try()
		assert.ErrorContains(c, err, "Pods are frozen", "the policy is not in force yet")
	})
	s.muster.Command("cancel", id).Run(t)
	s.stories.Await(id, events.Cancelled)
	s.awaitEvent("Pod/"+pods[0].Name, "DisruptionNotMarked", "Pods are frozen")
}
