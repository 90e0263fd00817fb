// Package kubelet does the kubelets' work for nodes that have none. It pretends to run each Pod that is bound, for as long
// as the Pod's annotations for a simulated cluster say. Unlike a real kubelet it admits every Pod, so that it hides no double booking.
//
// A Pod's status has only whole seconds. So containers start and end on whole seconds, and the times there are exact.
// They also do so while the API server is down, and the status is then written late.
package kubelet

import (
	"context"
	"encoding/json"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	kubewait "k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

const (
	durationAnnotation = "muster.dev/simulated-duration"
	exitCodeAnnotation = "muster.dev/simulated-exit-code"
	retryInterval      = 500 * time.Millisecond
)

// kubelets has what the goroutines that run the Pods share.
type kubelets struct{ core rest.Interface }

// Run runs the Pods of every node until ctx ends. core is a client for the core API group.
func Run(ctx context.Context, core rest.Interface) {
	k := &kubelets{core: core}
	var running sync.WaitGroup
	pods := newBoundPods(func(pod *corev1.Pod) (markDeleted func()) {
		untilDeleted, markDeleted := context.WithCancel(ctx)
		running.Go(func() { k.runPod(ctx, untilDeleted, pod) })
		return markDeleted
	})
	bound := cache.NewListWatchFromClient(core, "pods", metav1.NamespaceAll, fields.OneTermNotEqualSelector("spec.nodeName", ""))
	// By default the pause grows to a minute after a few restarts of the API server, and nothing would run meanwhile.
	options := cache.ReflectorOptions{Backoff: &kubewait.Backoff{Duration: retryInterval}}
	cache.NewReflectorWithOptions(bound, new(corev1.Pod), pods, options).RunWithContext(ctx)
	running.Wait()
}

// runPod starts a Pod and ends it, and then completes its deletion whenever that is asked for.
func (k *kubelets) runPod(ctx, untilDeleted context.Context, pod *corev1.Pod) {
	// Muster has checked the annotations. A Pod that has none exits with 0 at once.
	duration, _ := time.ParseDuration(pod.Annotations[durationAnnotation])
	exitCode, _ := strconv.ParseInt(pod.Annotations[exitCodeAnnotation], 10, 32)

	start := nextSecond()
	wait.Sleep(ctx, time.Until(start))
	running := corev1.ContainerStateRunning{StartedAt: metav1.NewTime(start)}
	k.writeStatus(ctx, pod, corev1.PodRunning, corev1.ContainerState{Running: &running})

	end := start.Add(duration)
	wait.Sleep(untilDeleted, time.Until(end))
	if stop := nextSecond(); stop.Before(end) {
		end = stop
		exitCode = history.StoppedExitCode
	}
	wait.Sleep(ctx, time.Until(end))
	phase := corev1.PodSucceeded
	if exitCode != 0 {
		phase = corev1.PodFailed
	}
	terminated := corev1.ContainerStateTerminated{ExitCode: int32(exitCode), StartedAt: running.StartedAt, FinishedAt: metav1.NewTime(end)}
	k.writeStatus(ctx, pod, phase, corev1.ContainerState{Terminated: &terminated})

	<-untilDeleted.Done()
	immediately := &metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	send(ctx, k.core.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(immediately))
}

func nextSecond() time.Time { return time.Now().Truncate(time.Second).Add(time.Second) }

// writeStatus gives the Pod's one container the state. It patches, so that the conditions which others have set stay.
func (k *kubelets) writeStatus(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) {
	running := phase == corev1.PodRunning
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if running {
		ready.Status = corev1.ConditionTrue
	}
	container := pod.Spec.Containers[0]
	var patch struct {
		Status corev1.PodStatus `json:"status"`
	}
	patch.Status = corev1.PodStatus{
		Phase:             phase,
		Conditions:        []corev1.PodCondition{ready},
		ContainerStatuses: []corev1.ContainerStatus{{Name: container.Name, Image: container.Image, State: state, Ready: running}},
	}
	body, _ := json.Marshal(patch) // A status always encodes.
	send(ctx, k.core.Patch(types.StrategicMergePatchType).Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("status").Body(body))
}

// send repeats a request until it succeeds, its Pod is gone, or ctx ends.
func send(ctx context.Context, request *rest.Request) {
	for ctx.Err() == nil {
		err := request.Do(ctx).Error()
		if err == nil || apierrors.IsNotFound(err) {
			return
		}
		wait.Sleep(ctx, retryInterval)
	}
}
