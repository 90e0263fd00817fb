//go:build e2e

package testbed

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// OwnerLabel is a label of every fake node. Its value is the namespace that the node belongs to.
const OwnerLabel = "testbed/namespace"

// sigtermExitCode is the exit code of a container that SIGTERM ended.
const sigtermExitCode = 143

// FakeNode returns a ready node with 4 CPUs. No kubelet stands behind it.
func FakeNode(name string) *corev1.Node {
	capacity := corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("110")}
	ready := corev1.NodeCondition{
		Type:               corev1.NodeReady,
		Status:             corev1.ConditionTrue,
		LastHeartbeatTime:  metav1.Now(),
		LastTransitionTime: metav1.Now(),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status:     corev1.NodeStatus{Capacity: capacity, Allocatable: capacity, Conditions: []corev1.NodeCondition{ready}},
	}
}

// FakeNodes are the fake nodes of one namespace. Like a kubelet, they start each Pod that is bound
// and stop each Pod that is deleted. They fail the test if a node is overbooked.
type FakeNodes struct {
	// KeepTerminating keeps deleted Pods from stopping for as long as it is set.
	KeepTerminating atomic.Bool
	// KeepPending keeps bound Pods from starting for as long as it is set.
	KeepPending atomic.Bool

	namespace *Namespace
	count     int
}

// UseFakeNodes restricts the namespace to fake nodes of its own. There are none until [FakeNodes.Add] is called.
func (n *Namespace) UseFakeNodes() *FakeNodes {
	n.t.Helper()
	n.RestrictToNodes(OwnerLabel, n.Name)
	nodes := &FakeNodes{namespace: n}
	var running sync.WaitGroup
	running.Go(func() { nodes.run(n.t.Context()) })
	n.t.Cleanup(running.Wait)
	return nodes
}

// Add creates nodes and returns their names. A name is the namespace's, with a number that counts from 0.
func (f *FakeNodes) Add(count int, edits ...func(*corev1.Node)) []string {
	namespace, t := f.namespace, f.namespace.t
	t.Helper()
	var names []string
	for range count {
		node := FakeNode(fmt.Sprint(namespace.Name, "-", f.count))
		node.Labels[OwnerLabel] = namespace.Name
		for _, edit := range edits {
			edit(node)
		}
		require.NoError(t, namespace.Cluster.Core.Post().Resource("nodes").Body(node).Do(t.Context()).Error())
		f.count++
		names = append(names, node.Name)
	}
	return names
}

// Exit waits for each Pod to run, and then ends its containers with the exit code.
func (f *FakeNodes) Exit(code int32, podNames ...string) {
	t := f.namespace.t
	t.Helper()
	for _, name := range podNames {
		Eventually(t, func(c assert.TestingT) {
			pod := f.namespace.Pod(name)
			if assert.Equal(c, corev1.PodRunning, pod.Status.Phase) {
				assert.NoError(c, f.terminate(t.Context(), &pod, code))
			}
		})
	}
}

// PatchStatus merges YAML fields into a Pod's status, as its kubelet would.
func (f *FakeNodes) PatchStatus(podName, fields string) {
	f.namespace.t.Helper()
	f.namespace.Kubectl("patch", "pod", podName, "--subresource=status", "-p", "status: {"+fields+"}")
}

// run does the kubelets' work until the test ends or a node is overbooked. It ignores
// the API server's errors, since the next round tries again.
func (f *FakeNodes) run(ctx context.Context) {
	for ctx.Err() == nil {
		pods, _ := f.namespace.listPods(ctx, "")
		if err := checkNotOverbooked(pods.Bound().Live()); err != nil {
			f.namespace.t.Error(err)
			return
		}
		for _, pod := range pods.Bound() {
			_ = f.reconcile(ctx, &pod)
		}
		time.Sleep(pollInterval)
	}
}

func checkNotOverbooked(pods Pods) error {
	allocatable := FakeNode("").Status.Allocatable.Cpu().MilliValue()
	booked := map[string]int64{}
	for _, pod := range pods {
		requests := resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
		booked[pod.Spec.NodeName] += requests.Cpu().MilliValue()
		if booked[pod.Spec.NodeName] > allocatable {
			return fmt.Errorf("node %s is overbooked, with %s and others", pod.Spec.NodeName, pod.Name)
		}
	}
	return nil
}

// reconcile starts a bound Pod that is pending, and removes a Pod that is being deleted.
func (f *FakeNodes) reconcile(ctx context.Context, pod *corev1.Pod) error {
	deleted := pod.DeletionTimestamp != nil
	switch {
	case !deleted && pod.Status.Phase == corev1.PodPending && !f.KeepPending.Load():
		return f.start(ctx, pod)
	case deleted && !f.KeepTerminating.Load():
		return f.remove(ctx, pod)
	default:
		return nil
	}
}

func (f *FakeNodes) start(ctx context.Context, pod *corev1.Pod) error {
	setPhase(pod, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}})
	pod.Status.StartTime = new(metav1.Now())
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	pod.Status.Conditions = append(pod.Status.Conditions, ready)
	return f.updateStatus(ctx, pod)
}

func (f *FakeNodes) terminate(ctx context.Context, pod *corev1.Pod, exitCode int32) error {
	phase := corev1.PodSucceeded
	terminated := &corev1.ContainerStateTerminated{ExitCode: exitCode, Reason: "Completed", FinishedAt: metav1.Now()}
	if exitCode != 0 {
		phase = corev1.PodFailed
		terminated.Reason = "Error"
	}
	setPhase(pod, phase, corev1.ContainerState{Terminated: terminated})
	for i, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			pod.Status.Conditions[i].Status = corev1.ConditionFalse
		}
	}
	return f.updateStatus(ctx, pod)
}

// remove ends the Pod's containers if they still run, and then completes the Pod's deletion.
func (f *FakeNodes) remove(ctx context.Context, pod *corev1.Pod) error {
	if isLive(*pod) {
		if err := f.terminate(ctx, pod, sigtermExitCode); err != nil {
			return err
		}
	}
	immediately := &metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	return f.namespace.Cluster.Core.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(immediately).Do(ctx).Error()
}

// setPhase sets the Pod's phase, and gives all its containers the state.
func setPhase(pod *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) {
	running := phase == corev1.PodRunning
	pod.Status.Phase = phase
	pod.Status.InitContainerStatuses = nil
	pod.Status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name:    container.Name,
			Image:   container.Image,
			State:   state,
			Ready:   running,
			Started: &running,
		})
	}
}

func (f *FakeNodes) updateStatus(ctx context.Context, pod *corev1.Pod) error {
	request := f.namespace.Cluster.Core.Put().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("status")
	return request.Body(pod).Do(ctx).Error()
}
