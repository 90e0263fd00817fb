//go:build e2e

package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

// awaitBound is for fake nodes that stall.
func (s *scene) awaitBound(selector string, count int) (pods testbed.Pods) {
	s.t.Helper()
	s.eventually(func(c assert.TestingT) {
		pods = s.Pods(selector).Live().Bound()
		assert.Len(c, pods.Names(), count, "bound Pods")
	})
	return pods
}

func waitingFor(reason, message string) string {
	return fmt.Sprintf("containerStatuses: [{name: main, image: busybox, imageID: '', ready: false, restartCount: 0, state: {waiting: {reason: %s, message: %q}}}]",
		reason, message)
}

func (s *scene) kubeletEvent(pod corev1.Pod, kind, reason, message string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: %[1]s.1}, involvedObject: {kind: Pod, name: %[1]s, namespace: %[2]s, uid: %[3]s},
		source: {component: kubelet}, type: %[4]s, reason: %[5]s, message: %[6]q}`, pod.Name, s.Name, pod.UID, kind, reason, message)
}

// A gang that is placed later and stalls shows that the others have outlasted the timeout.
func testSlowStarts(t *testing.T, b bed) {
	s := b.fake(t, 3).startWith(settings{top: "startTimeout: 8s"})
	s.nodes.Stall.Store(true)
	s.Apply(fragile("slow", 2, func(p *corev1.PodTemplateSpec) {
		p.Spec.InitContainers = []corev1.Container{{Name: "fetch", Image: "busybox"}}
	}))
	pods := s.awaitBound(workloadLabel+"=slow", 2)
	s.nodes.Report(pods[0].Name, "initContainerStatuses: [{name: fetch, image: busybox, imageID: '', ready: false, restartCount: 0, state: {running: {}}}]")
	s.nodes.Report(pods[1].Name, waitingFor("ContainerCreating", "")+", conditions: [{type: PodReadyToStartContainers, status: 'False'}]")
	s.Apply(s.kubeletEvent(pods[1], corev1.EventTypeNormal, "Pulling", "Pulling image"))

	stalled := s.muster.Submit(s.jobFile(1, ""))
	unmounted := s.awaitBound(ofGang(stalled), 1)[0]
	s.Apply(s.kubeletEvent(unmounted, corev1.EventTypeWarning, "FailedMount", "no such secret"))
	s.nodes.Report(unmounted.Name, waitingFor("ContainerCreating", ""))
	assert.Contains(t, s.awaitEnd(stalled, events.Failed, events.ReasonStartTimeout).Message, "FailedMount: no such secret")

	s.nodes.Stall.Store(false)
	_, running := s.awaitRunning("slow", 2)
	assert.Equal(t, uids(pods), uids(running))
}

// The gang whose image can never be pulled shows that the other's errors have been seen.
func testPullErrors(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	s.nodes.Stall.Store(true)
	retried, hopeless := s.muster.Submit(s.jobFile(2, "")), s.muster.Submit(s.jobFile(1, ""))
	pods := s.awaitBound(ofGang(retried), 2)
	s.nodes.Report(pods[0].Name, waitingFor("ImagePullBackOff", "429 Too Many Requests"))
	s.nodes.Report(pods[1].Name, waitingFor("CreateContainerConfigError", `secret "late" not found`))
	s.nodes.Report(s.awaitBound(ofGang(hopeless), 1)[0].Name, waitingFor("InvalidImageName", "must be lowercase"))
	assert.Contains(t, s.awaitEnd(hopeless, events.Failed, events.ReasonStartFailed).Message, "must be lowercase")

	s.nodes.Stall.Store(false)
	assert.Equal(t, 1, s.stories.Await(retried, events.Running).Gang.Attempt)
}

func testRefusingNode(t *testing.T, b bed) {
	s := b.fake(t, 0)
	s.nodes.Add(1, func(n *corev1.Node) { n.Status.Allocatable["nvidia.com/gpu"] = resource.MustParse("4") })
	s.start()
	submit := func(gpus int) string {
		return s.muster.Submit(fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s,
			roles: [{image: busybox, resources: {cpu: 1, nvidia.com/gpu: %[2]d}, nodeSelector: {%[3]s: %[1]s}}]}`, s.Name, gpus, testbed.OwnerLabel))
	}
	s.nodes.Stall.Store(true)
	refused := submit(2)
	s.nodes.Report(s.awaitBound(ofGang(refused), 1)[0].Name, "phase: Failed, reason: UnexpectedAdmissionError, message: a device is lost")
	assert.Equal(t, events.ReasonLostRace, s.stories.Await(refused, events.Requeued).Gang.Reason)
	s.nodes.Stall.Store(false)

	other := submit(1)
	assert.Contains(t, s.muster.AwaitReason(other, events.ReasonNodesAvoided), s.node(0)+" (UnexpectedAdmissionError)")
	unlike := s.stories.Await(submit(0), events.Placed)
	assert.True(t, unlike.Time.Before(s.stories.Await(other, events.Running).Time), "a member with no GPU does not wait")
	s.eventually(func(c assert.TestingT) { assert.Equal(c, events.StateRunning, s.muster.Get(refused).State) })
}

func testWaitingPodReplaced(t *testing.T, b bed) {
	s := b.fake(t, 2).startWith(settings{top: "assemblyTimeout: 5s"})
	s.Apply(job("first", 2))
	_, first := s.awaitRunning("first", 2)
	s.Apply(append(members("second", "a", "b"), podGroup("second", "minMember: 2"))...)
	id := s.stories.Await(s.gang("second"), events.Queued).Subject
	// This one's timeout shows that the second has waited for longer.
	s.Apply(job("third", 2), podGroup("never", "minMember: 2"), pod("alone", inGroup("never")))
	s.awaitEnd(s.gang("never"), events.Failed, events.ReasonAssemblyTimeout)

	s.Kubectl("delete", "pod", "second-a")
	s.awaitUnbound("second", events.ReasonMembersMissing)
	s.Apply(members("second", "c")...)
	s.awaitUnbound("second", events.ReasonInsufficientResources)
	s.nodes.Exit(0, first.Names()...)
	s.stories.Await(id, events.Running)
}

func testGroupBeingDeleted(t *testing.T, b bed) {
	s := b.fake(t, 1).startWithGroups()
	s.Apply(strings.Replace(nativeGroup("train", 2, ""), "name: train", "name: train, finalizers: [scheduling.k8s.io/podgroup-protection]", 1), grouped("train", 2))
	s.awaitUnbound("train", events.ReasonNeverFits)
	id := s.muster.Get(s.gang("train")).ID
	s.Kubectl("delete", nativeGroups, "train", "--wait=false")
	s.nodes.Add(1)
	s.stories.Await(id, events.Running)
}

// The refusal races with the Job's controller, so the Job may bear this one, and no more.
func testRefusedPodOfAJob(t *testing.T, b bed) {
	s := b.fake(t, 3).start()
	s.nodes.Stall.Store(true)
	train := job("train", 2, annotated("muster.dev/on-member-failure", "fail-gang"))
	train.Spec.BackoffLimit = new(int32(1))
	s.Apply(train)
	pods := s.awaitBound(workloadLabel+"=train", 2)
	s.nodes.Report(pods[0].Name, "phase: Failed, reason: TaintToleration, message: 'Pod was rejected: a new taint'")
	s.nodes.Stall.Store(false)
	id, running := s.awaitRunning("train", 2)
	assert.Equal(t, pods[0].Annotations["muster.dev/gang"], id)
	assert.NotContains(t, running.Nodes(), pods[0].Spec.NodeName)
}
