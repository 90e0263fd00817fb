//go:build e2e

package kubernetes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

// awaitBound waits until that many live Pods are bound. It is for fake nodes that keep their Pods pending.
func (f *fixture) awaitBound(selector string, count int) (pods testbed.Pods) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) {
		pods = f.Pods(selector).Live().Bound()
		assert.Len(c, pods.Names(), count, "bound Pods")
	})
	return pods
}

func waitingFor(reason, message string) string {
	return fmt.Sprintf("containerStatuses: [{name: main, image: busybox, imageID: '', ready: false, restartCount: 0, state: {waiting: {reason: %s, message: %q}}}]",
		reason, message)
}

func (f *fixture) kubeletEvent(pod corev1.Pod, kind, reason, message string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: %[1]s.1}, involvedObject: {kind: Pod, name: %[1]s, namespace: %[2]s, uid: %[3]s},
		source: {component: kubelet}, type: %[4]s, reason: %[5]s, message: %[6]q}`, pod.Name, f.Name, pod.UID, kind, reason, message)
}

// A second gang is placed later and stalls. When it times out, the slow gang has also outlasted the start timeout.
func testSlowStarts(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).startWith(settings{top: "startTimeout: 8s"})
	f.nodes.KeepPending.Store(true)
	f.Apply(jobWithoutRetries("slow", 2, func(p *corev1.PodTemplateSpec) {
		p.Spec.InitContainers = []corev1.Container{{Name: "fetch", Image: "busybox"}}
	}))
	pods := f.awaitBound(workloadLabel+"=slow", 2)
	f.nodes.PatchStatus(pods[0].Name, "initContainerStatuses: [{name: fetch, image: busybox, imageID: '', ready: false, restartCount: 0, state: {running: {}}}]")
	f.nodes.PatchStatus(pods[1].Name, waitingFor("ContainerCreating", "")+", conditions: [{type: PodReadyToStartContainers, status: 'False'}]")
	f.Apply(f.kubeletEvent(pods[1], corev1.EventTypeNormal, "Pulling", "Pulling image"))

	stalled := f.muster.Submit(f.jobFile(1, ""))
	unmounted := f.awaitBound(gangSelector(stalled), 1)[0]
	f.Apply(f.kubeletEvent(unmounted, corev1.EventTypeWarning, "FailedMount", "no such secret"))
	f.nodes.PatchStatus(unmounted.Name, waitingFor("ContainerCreating", ""))
	assert.Contains(t, f.awaitEnd(stalled, events.Failed, events.ReasonStartTimeout).Message, "FailedMount: no such secret")

	f.nodes.KeepPending.Store(false)
	_, running := f.awaitRunning("slow", 2)
	assert.Equal(t, uids(pods), uids(running))
}

// One gang's image can never be pulled. When that gang fails, Muster has also seen the other gang's errors.
func testPullErrors(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	f.nodes.KeepPending.Store(true)
	retried := f.muster.Submit(f.jobFile(2, ""))
	unpullable := f.muster.Submit(f.jobFile(1, ""))
	pods := f.awaitBound(gangSelector(retried), 2)
	f.nodes.PatchStatus(pods[0].Name, waitingFor("ImagePullBackOff", "429 Too Many Requests"))
	f.nodes.PatchStatus(pods[1].Name, waitingFor("CreateContainerConfigError", `secret "late" not found`))
	f.nodes.PatchStatus(f.awaitBound(gangSelector(unpullable), 1)[0].Name, waitingFor("InvalidImageName", "must be lowercase"))
	assert.Contains(t, f.awaitEnd(unpullable, events.Failed, events.ReasonStartFailed).Message, "must be lowercase")

	f.nodes.KeepPending.Store(false)
	assert.Equal(t, 1, f.eventLog.Await(retried, events.Running).Gang.Attempt)
}

func testRefusingNode(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	f.nodes.Add(1, func(n *corev1.Node) { n.Status.Allocatable["nvidia.com/gpu"] = resource.MustParse("4") })
	f.start()
	submit := func(gpus int) string {
		return f.muster.Submit(fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s,
			roles: [{image: busybox, resources: {cpu: 1, nvidia.com/gpu: %[2]d}, nodeSelector: {%[3]s: %[1]s}}]}`, f.Name, gpus, testbed.OwnerLabel))
	}
	f.nodes.KeepPending.Store(true)
	refused := submit(2)
	f.nodes.PatchStatus(f.awaitBound(gangSelector(refused), 1)[0].Name, "phase: Failed, reason: UnexpectedAdmissionError, message: a device is lost")
	assert.Equal(t, events.ReasonLostRace, f.eventLog.Await(refused, events.Requeued).Gang.Reason)
	f.nodes.KeepPending.Store(false)

	other := submit(1)
	assert.Contains(t, f.muster.AwaitReason(other, events.ReasonNodesAvoided), f.node(0)+" (UnexpectedAdmissionError)")
	unlike := f.eventLog.Await(submit(0), events.Placed)
	assert.True(t, unlike.Time.Before(f.eventLog.Await(other, events.Running).Time), "a member with no GPU does not wait")
	f.eventually(func(c assert.TestingT) { assert.Equal(c, events.StateRunning, f.muster.Get(refused).State) })
}

func testWaitingPodReplaced(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).startWith(settings{top: "assemblyTimeout: 5s"})
	f.Apply(job("first", 2))
	_, first := f.awaitRunning("first", 2)
	f.Apply(append(members("second", "a", "b"), podGroup("second", "minMember: 2"))...)
	id := f.eventLog.Await(f.gang("second"), events.Queued).Subject
	// When the gang "never" times out, the gang "second" has waited for longer than the assembly timeout too.
	f.Apply(job("third", 2), podGroup("never", "minMember: 2"), pod("alone", inGroup("never")))
	f.awaitEnd(f.gang("never"), events.Failed, events.ReasonAssemblyTimeout)

	f.Kubectl("delete", "pod", "second-a")
	f.awaitUnbound("second", events.ReasonMembersMissing)
	f.Apply(members("second", "c")...)
	f.awaitUnbound("second", events.ReasonInsufficientResources)
	f.nodes.Exit(0, first.Names()...)
	f.eventLog.Await(id, events.Running)
}

func testGroupBeingDeleted(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).startWithGroups()
	f.Apply(nativeGroup("train", 2, ""), groupedJob("train", 2))
	f.awaitUnbound("train", events.ReasonNeverFits)
	id := f.muster.Get(f.gang("train")).ID
	f.Kubectl("delete", nativeGroups, "train", "--wait=false")
	f.nodes.Add(1)
	f.eventLog.Await(id, events.Running)
}

// Muster's handling of the refusal races with the Job's controller, so the Job must tolerate exactly one failure.
func testRefusedPodOfAJob(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).start()
	f.nodes.KeepPending.Store(true)
	train := job("train", 2, annotated("muster.dev/on-member-failure", "fail-gang"))
	train.Spec.BackoffLimit = new(int32(1))
	f.Apply(train)
	pods := f.awaitBound(workloadLabel+"=train", 2)
	f.nodes.PatchStatus(pods[0].Name, "phase: Failed, reason: TaintToleration, message: 'Pod was rejected: a new taint'")
	f.nodes.KeepPending.Store(false)
	id, running := f.awaitRunning("train", 2)
	assert.Equal(t, pods[0].Annotations["muster.dev/gang"], id)
	assert.NotContains(t, running.Nodes(), pods[0].Spec.NodeName)
}
