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
)

var requeueOnPreemption = annotated("muster.dev/on-preemption", "requeue")

// jobWithoutRetries returns a Job that fails as soon as one of its Pods does.
func jobWithoutRetries(name string, size int32, edits ...edit) *batchv1.Job {
	j := job(name, size, edits...)
	j.Spec.BackoffLimit = new(int32(0))
	return j
}

func (f *fixture) assertNoFailureCounted(name string) {
	f.t.Helper()
	status := testbed.Decode[batchv1.Job](f.t, f.Kubectl("get", "job", name, "-o", "json")).Status
	assert.Zero(f.t, status.Failed, "failed Pods")
	assert.Empty(f.t, status.Conditions)
}

// awaitDisrupted waits until each Pod is being deleted, and asserts the reason of its DisruptionTarget condition.
// The fake nodes must keep their Pods terminating.
func (f *fixture) awaitDisrupted(reason string, pods ...corev1.Pod) {
	f.t.Helper()
	for _, pod := range pods {
		f.eventually(func(c assert.TestingT) { assert.NotNil(c, f.Pod(pod.Name).DeletionTimestamp, pod.Name) })
		assert.Equal(f.t, "True/"+reason, testbed.Condition(f.Pod(pod.Name), corev1.DisruptionTarget))
	}
}

func uids(pods testbed.Pods) (list []types.UID) {
	for _, pod := range pods {
		list = append(list, pod.UID)
	}
	return list
}

func testPreemptedJob(policy *batchv1.PodFailurePolicy) testFunc {
	return func(t *testing.T, suite testSuite) {
		f := suite.newFakeFixture(t, 3).start()
		train := jobWithoutRetries("train", 3, requeueOnPreemption)
		train.Spec.PodFailurePolicy = policy
		f.Apply(train)
		id, _ := f.awaitRunning("train", 3)

		f.Apply(pod("urgent", class("high")))
		f.awaitRunning("urgent", 1)
		f.awaitPods("train", 0, 3)
		f.nodes.Exit(0, "urgent")
		f.eventLog.AwaitAttempt(id, 2)
		f.assertNoFailureCounted("train")
		f.nodes.Exit(0, f.awaitPods("train", 3, 0).Names()...)
		f.eventLog.Await(id, events.Succeeded)
	}
}

var failOnAnyExit = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
	Action:      batchv1.PodFailurePolicyActionFailJob,
	OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpNotIn, Values: []int32{0}},
}}}

func testUndoneStartOfAJob(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).startWith(settings{top: "startTimeout: 3s"})
	f.nodes.KeepPending.Store(true)
	f.nodes.KeepTerminating.Store(true)
	f.Apply(jobWithoutRetries("train", 2))
	pods := f.awaitBound(workloadLabel+"=train", 2)
	f.awaitDisrupted("TerminationByScheduler", pods...)
	f.nodes.KeepTerminating.Store(false)
	assert.Contains(t, f.awaitEnd(f.gang("train"), events.Failed, events.ReasonStartTimeout).Message, "its kubelet has not reported on it")
	f.awaitPods("train", 0, 2)
	f.assertNoFailureCounted("train")
}

// The Job tolerates one failure, which is the crash. So stopping the other members must not count as a failure.
func testSurvivorsOfACrash(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	train := job("train", 3, annotated("muster.dev/on-member-failure", "restart-gang"))
	train.Spec.BackoffLimit = new(int32(1))
	f.Apply(train)
	id, pods := f.awaitRunning("train", 3)
	f.nodes.Exit(1, pods[0].Name)
	f.eventLog.AwaitAttempt(id, 2)
	f.awaitOutput("1", "get", "job", "train", "-o", "jsonpath={.status.failed}")
}

func testScaledDown(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 5).startWith(settings{top: "startTimeout: 3s"})
	f.Apply(podGroup("serve", "minMember: 5"), deployment("serve", 5))
	id, _ := f.awaitRunning("serve", 5)
	f.Kubectl("scale", "deployment/serve", "--replicas=3")
	left := f.awaitPods("serve", 3, 0)

	f.awaitEvent("PodGroup/serve", "LeftRunning", "the other 3 are left running")
	f.Apply(job("next", 2))
	f.awaitRunning("next", 2)
	assert.Equal(t, uids(left), uids(f.pods("serve").Running()))
	assert.Equal(t, events.StateRunning, f.muster.Get(id).State)
}

// saveOnSIGTERM returns a script that prints one line when it starts, and one when it is stopped.
func saveOnSIGTERM(then string) string {
	return `trap "echo saved $HOSTNAME; exit 1" TERM; echo started; ` + then + `; while :; do sleep 0.1; done`
}

func longGracePeriod(p *corev1.PodTemplateSpec) {
	p.Spec.TerminationGracePeriodSeconds = new(int64(20))
}

func (f *fixture) awaitLogs(id string, attempt int, lines ...string) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) {
		out := f.muster.Command("logs", fmt.Sprint("--attempt=", attempt), id).Run(f.t)
		for _, line := range lines {
			assert.Equal(c, 1, strings.Count(out, line), "%q in:\n%.2000s", line, out)
		}
	})
}

// preemptThrice preempts a workload three times with an urgent Pod. The Pod needs a host port that the members hold on both real nodes.
func (f *fixture) preemptThrice(workload string, port edit, after func(id string, round int)) {
	f.t.Helper()
	for round := 1; round <= 3; round++ {
		id := f.awaitPods(workload, 2, 0)[0].Annotations["muster.dev/gang"]
		attempt := f.muster.Get(id).Attempt
		f.awaitLogs(id, attempt, "[0] started", "[1] started")
		urgent := fmt.Sprint("urgent-", round)
		f.Apply(pod(urgent, class("high"), cpu("10m"), port, command("true")))
		f.eventLog.Await(f.gang(urgent), events.Succeeded)
		assert.Contains(f.t, f.eventLog.Kinds(id), events.Preempting)
		f.awaitLogs(id, attempt, "[0] started", "[0] saved", "[1] saved")
		after(id, round)
	}
	f.awaitPods(workload, 2, 0)
}

func hostPort(port int32) edit {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: port, HostPort: port}}
	}
}

func testJobPreemptedThrice(t *testing.T, suite testSuite) {
	f := suite.newFixture(t, "").start()
	f.Apply(jobWithoutRetries("train", 2, requeueOnPreemption, cpu("10m"), hostPort(9001), command("sh", "-c", saveOnSIGTERM(":")), longGracePeriod))
	f.preemptThrice("train", hostPort(9001), func(id string, round int) {
		f.eventLog.AwaitAttempt(id, round+1)
		f.assertNoFailureCounted("train")
	})
}

func testLeaderWorkerSetPreemptedThrice(t *testing.T, suite testSuite) {
	f := suite.newFixture(t, "").start()
	member := template("serve-0", corev1.RestartPolicyAlways, []edit{cpu("10m"), hostPort(9002), command("sh", "-c", saveOnSIGTERM(":")), longGracePeriod})
	f.Apply(fmt.Sprintf(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: serve},
		spec: {leaderWorkerTemplate: {size: 2, workerTemplate: %s}}}`, testbed.JSON(t, member)))
	f.preemptThrice("serve-0", hostPort(9002), func(id string, _ int) { f.awaitEnd(id, events.Failed, events.ReasonPreempted) })
	f.awaitOutput("1", "get", "leaderworkerset", "serve", "-o", "jsonpath={.status.readyReplicas}")
}

func testLongOutputOfAStoppedMember(t *testing.T, suite testSuite) {
	f := suite.newFixture(t, "").start()
	id := f.muster.Submit(strings.Replace(f.scriptJobFile(1, saveOnSIGTERM("seq -w 100000"), "", ""), "gracePeriod: 1s", "gracePeriod: 20s", 1))
	f.eventLog.Await(id, events.Running)
	f.awaitLogs(id, 1, "100000\n")
	f.muster.Command("cancel", id).Run(t)
	f.eventLog.Await(id, events.Cancelled)
	f.awaitLogs(id, 1, "only the end of this output was kept", "100000\n", "saved")
}

func testUnchangeablePod(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).start()
	f.Apply(job("train", 1))
	id, pods := f.awaitRunning("train", 1)
	f.Apply(fmt.Sprintf(`
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]},
  validations: [{expression: "has(oldObject.metadata.deletionTimestamp)", message: Pods are frozen}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [Deny]}}`, f.Name))
	f.eventually(func(c assert.TestingT) {
		_, err := f.Command("label", "pod", pods[0].Name, "probe=1", "--dry-run=server").Try()
		assert.ErrorContains(c, err, "Pods are frozen", "the policy is not in force yet")
	})
	f.muster.Command("cancel", id).Run(t)
	f.eventLog.Await(id, events.Cancelled)
	f.awaitEvent("Pod/"+pods[0].Name, "DisruptionNotMarked", "Pods are frozen")
}
