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

// OwnerLabel has, on a fake node, the namespace whose node it is.
const OwnerLabel = "testbed/namespace"

// FakeNode is a ready node with 4 CPUs, and no kubelet.
func FakeNode(name string) *corev1.Node {
	room := corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("110")}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()},
		}},
	}
}

// FakeNodes are one namespace's. They start each Pod that is bound to them and stop
// each that is deleted, as a kubelet would, and fail the test if they are overbooked.
type FakeNodes struct {
	// Linger keeps deleted Pods terminating for as long as it is set.
	Linger atomic.Bool
	// Stall keeps bound Pods from starting for as long as it is set.
	Stall atomic.Bool

	namespace *Namespace
	count     int
}

// Confine has admission give the namespace's Pods a selector for the nodes that have
// a label, so that tests can share a cluster, and manifests need no change.
func (n *Namespace) Confine(label, value string) {
	n.t.Helper()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"scheduler.alpha.kubernetes.io/node-selector": "%s=%s"}}}`, label, value)
	require.NoError(n.t, n.Cluster.Core.Patch("application/merge-patch+json").Resource("namespaces").Name(n.Name).Body(patch).Do(n.t.Context()).Error())
	// Admission reads namespaces from a cache.
	Eventually(n.t, func(c assert.TestingT) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "busybox"}}}}
		err := n.Cluster.Core.Post().Namespace(n.Name).Resource("pods").Param("dryRun", metav1.DryRunAll).Body(pod).Do(n.t.Context()).Into(pod)
		assert.Contains(c, pod.Spec.NodeSelector, label, err)
	})
}

// UseFakeNodes confines the namespace to nodes of its own.
func (n *Namespace) UseFakeNodes() *FakeNodes {
	n.t.Helper()
	n.Confine(OwnerLabel, n.Name)
	f := &FakeNodes{namespace: n}
	var running sync.WaitGroup
	running.Go(func() {
		for ctx := n.t.Context(); ctx.Err() == nil && f.sync(ctx); {
			time.Sleep(poll)
		}
	})
	n.t.Cleanup(running.Wait)
	return f
}

// Add creates nodes, named after the namespace and numbered from 0.
func (f *FakeNodes) Add(count int, edits ...func(*corev1.Node)) (names []string) {
	n := f.namespace
	n.t.Helper()
	for range count {
		node := FakeNode(fmt.Sprint(n.Name, "-", f.count))
		node.Labels[OwnerLabel] = n.Name
		for _, edit := range edits {
			edit(node)
		}
		require.NoError(n.t, n.Cluster.Core.Post().Resource("nodes").Body(node).Do(n.t.Context()).Error())
		f.count, names = f.count+1, append(names, node.Name)
	}
	return names
}

// Exit ends the containers of running Pods.
func (f *FakeNodes) Exit(code int32, pods ...string) {
	n := f.namespace
	n.t.Helper()
	for _, name := range pods {
		Eventually(n.t, func(c assert.TestingT) {
			pod := n.Pod(name)
			if assert.Equal(c, corev1.PodRunning, pod.Status.Phase) {
				assert.NoError(c, f.end(n.t.Context(), &pod, code))
			}
		})
	}
}

// Report merges YAML into a Pod's status, as its kubelet would.
func (f *FakeNodes) Report(pod, status string) {
	f.namespace.t.Helper()
	f.namespace.Kubectl("patch", "pod", pod, "--subresource=status", "-p", "status: {"+status+"}")
}

// sync ignores errors, since the next round tries again. It reports whether to go on.
func (f *FakeNodes) sync(ctx context.Context) bool {
	n := f.namespace
	pods, _ := n.listPods(ctx, "")
	booked, room := map[string]int64{}, FakeNode("").Status.Allocatable.Cpu().MilliValue()
	for _, pod := range pods.Bound().Live() {
		requests := resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
		booked[pod.Spec.NodeName] += requests.Cpu().MilliValue()
		if booked[pod.Spec.NodeName] > room {
			n.t.Errorf("node %s is overbooked, with %s and others", pod.Spec.NodeName, pod.Name)
			return false
		}
	}
	for _, pod := range pods.Bound() {
		live := len(Pods{pod}.Live()) > 0
		switch {
		case pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodPending && !f.Stall.Load():
			_ = f.report(ctx, &pod, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}})
		case pod.DeletionTimestamp != nil && !f.Linger.Load() && (!live || f.end(ctx, &pod, 143) == nil):
			now := &metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
			_ = n.Cluster.Core.Delete().Namespace(n.Name).Resource("pods").Name(pod.Name).Body(now).Do(ctx).Error()
		}
	}
	return true
}

func (f *FakeNodes) end(ctx context.Context, pod *corev1.Pod, code int32) error {
	phase, reason := corev1.PodSucceeded, "Completed"
	if code != 0 {
		phase, reason = corev1.PodFailed, "Error"
	}
	return f.report(ctx, pod, phase, corev1.ContainerState{
		Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, FinishedAt: metav1.Now()},
	})
}

func (f *FakeNodes) report(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) error {
	status, running := &pod.Status, phase == corev1.PodRunning
	status.Phase, status.InitContainerStatuses, status.ContainerStatuses = phase, nil, nil
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, State: state, Ready: running, Started: &running,
		})
	}
	if running {
		status.StartTime = new(metav1.Now())
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	}
	for i, c := range status.Conditions {
		if c.Type == corev1.PodReady && !running {
			status.Conditions[i].Status = corev1.ConditionFalse
		}
	}
	return f.namespace.Cluster.Core.Put().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("status").Body(pod).Do(ctx).Error()
}
