package kube

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func pending(t *testing.T, status string) *corev1.Pod {
	return parse[corev1.Pod](t, "{metadata: {uid: u}, spec: {nodeName: up}, status: {phase: Pending, "+status+"}}")
}

func waiting(reason, message string) string {
	return "containerStatuses: [{name: c, state: {waiting: {reason: " + reason + ", message: '" + message + "'}}}]"
}

func TestRetriesAreTimedFromTheFirstError(t *testing.T) {
	p := newProgress()
	p.note(pending(t, waiting("ContainerCreating", "")), epoch)
	failed := epoch.Add(time.Hour)
	for i, reason := range []string{"ErrImagePull", "ImagePullBackOff", "ContainerCreating", "ErrImagePull"} {
		p.note(pending(t, waiting(reason, "")), failed.Add(time.Duration(i)*time.Minute))
	}
	assert.Equal(t, 5*time.Minute, p.idle(pending(t, ""), failed.Add(5*time.Minute)))
}

func TestAnInitContainerThatKeepsCrashingMakesNoProgress(t *testing.T) {
	p := newProgress()
	p.note(pending(t, "initContainerStatuses: [{restartCount: 1, state: {waiting: {reason: CrashLoopBackOff}}}]"), epoch)
	p.note(pending(t, "initContainerStatuses: [{restartCount: 2, state: {running: {}}}]"), epoch.Add(time.Minute))
	assert.Equal(t, time.Hour, p.idle(pending(t, ""), epoch.Add(time.Hour)))
}

func TestOnlyAMissingImageIsHopeless(t *testing.T) {
	for message, want := range map[string]bool{
		`rpc error: code = NotFound desc = failed to pull and unpack image "x"`: true,
		`Back-off pulling image "x": ErrImagePull: x:latest: not found`:         true,
		"reading manifest latest in x: manifest unknown":                        true,
		"429 Too Many Requests": false,
		`exec: "docker-credential-x": executable file not found in $PATH`: false,
	} {
		p, pod := newProgress(), pending(t, waiting("ImagePullBackOff", message))
		p.note(pod, epoch)
		assert.Empty(t, p.hopeless(pod, epoch.Add(20*time.Second)), "the kubelet tries again first")
		assert.Equal(t, want, p.hopeless(pod, epoch.Add(time.Minute)) != "", message)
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
		"a long pull":               {status: noSandbox, latest: pulling},
		"a long second pull":        {status: waiting("ImagePullBackOff", "429"), latest: pulling},
		"Events that are expired":   {status: noSandbox, age: 2 * time.Hour},
		"those of a second pull":    {status: waiting("ImagePullBackOff", "429"), age: 2 * time.Hour},
		"no sign either way":        {status: creating},
		"a pull that keeps failing": {status: waiting("ImagePullBackOff", "429"), want: "container c: ImagePullBackOff: 429"},
		"a volume":                  {status: creating, latest: &corev1.Event{Type: corev1.EventTypeWarning, Reason: "FailedMount", Message: "m"}, want: "FailedMount: m"},
		"no sandbox":                {status: noSandbox, want: "its kubelet has not made its sandbox"},
		"no kubelet":                {want: "its kubelet has not reported on it"},
	} {
		assert.Equal(t, test.want, stallOf(pending(t, test.status), test.latest, test.age), name)
	}
}
