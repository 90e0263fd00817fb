package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster/kube/kubetest"
)

// pendingPod returns a bound Pod whose status has these YAML fields.
func pendingPod(t *testing.T, status string) *corev1.Pod {
	return kubetest.Pod(t, "{metadata: {uid: u}, spec: {nodeName: up}, status: {phase: Pending, "+status+"}}")
}

// waiting is the status field of a Pod whose only container waits for that reason.
func waiting(reason, message string) string {
	return "containerStatuses: [{name: c, state: {waiting: {reason: " + reason + ", message: '" + message + "'}}}]"
}

func TestRetriesAreTimedFromTheFirstError(t *testing.T) {
	tracker := NewTracker()
	tracker.Record(pendingPod(t, waiting("ContainerCreating", "")), kubetest.Epoch)
	failed := kubetest.Epoch.Add(time.Hour)
	for i, reason := range []string{"ErrImagePull", "ImagePullBackOff", "ContainerCreating", "ErrImagePull"} {
		tracker.Record(pendingPod(t, waiting(reason, "")), failed.Add(time.Duration(i)*time.Minute))
	}
	assert.Equal(t, 5*time.Minute, tracker.idleTime(pendingPod(t, ""), failed.Add(5*time.Minute)))
}

func TestAnInitContainerThatKeepsCrashingMakesNoProgress(t *testing.T) {
	tracker := NewTracker()
	tracker.Record(pendingPod(t, "initContainerStatuses: [{restartCount: 1, state: {waiting: {reason: CrashLoopBackOff}}}]"), kubetest.Epoch)
	tracker.Record(pendingPod(t, "initContainerStatuses: [{restartCount: 2, state: {running: {}}}]"), kubetest.Epoch.Add(time.Minute))
	assert.Equal(t, time.Hour, tracker.idleTime(pendingPod(t, ""), kubetest.Epoch.Add(time.Hour)))
}

func TestOnlyAMissingImageIsHopeless(t *testing.T) {
	for message, want := range map[string]bool{
		`rpc error: code = NotFound desc = failed to pull and unpack image "x"`: true,
		`Back-off pulling image "x": ErrImagePull: x:latest: not found`:         true,
		"reading manifest latest in x: manifest unknown":                        true,
		"429 Too Many Requests": false,
		`exec: "docker-credential-x": executable file not found in $PATH`: false,
	} {
		tracker := NewTracker()
		pod := pendingPod(t, waiting("ImagePullBackOff", message))
		tracker.Record(pod, kubetest.Epoch)
		assert.Empty(t, tracker.PermanentImageError(pod, kubetest.Epoch.Add(20*time.Second)), "the kubelet tries again first")
		assert.Equal(t, want, tracker.PermanentImageError(pod, kubetest.Epoch.Add(time.Minute)) != "", message)
	}
}

func TestStallOf(t *testing.T) {
	creating := waiting("ContainerCreating", "")
	noSandbox := creating + ", conditions: [{type: PodReadyToStartContainers, status: 'False', lastTransitionTime: '2030-01-01T00:00:00Z'}]"
	pulling := &corev1.Event{Type: corev1.EventTypeNormal, Reason: "Pulling"}
	for name, test := range map[string]struct {
		status string
		latest *corev1.Event
		age    time.Duration
		want   string
	}{
		"a long pull":                   {status: noSandbox, latest: pulling},
		"a long second pull":            {status: waiting("ImagePullBackOff", "429"), latest: pulling},
		"Events that are expired":       {status: noSandbox, age: 2 * time.Hour},
		"a second pull, Events expired": {status: waiting("ImagePullBackOff", "429"), age: 2 * time.Hour},
		"no sign either way":            {status: creating},
		"a pull that keeps failing":     {status: waiting("ImagePullBackOff", "429"), want: "container c: ImagePullBackOff: 429"},
		"a volume":                      {status: creating, latest: &corev1.Event{Type: corev1.EventTypeWarning, Reason: "FailedMount", Message: "m"}, want: "FailedMount: m"},
		"no sandbox":                    {status: noSandbox, want: "its kubelet has not made its sandbox"},
		"no kubelet":                    {want: "its kubelet has not reported on it"},
	} {
		assert.Equal(t, test.want, describeStall(pendingPod(t, test.status), test.latest, test.age), name)
	}
}
