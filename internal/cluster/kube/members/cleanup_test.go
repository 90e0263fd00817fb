package members

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPodThatWasNeverReadyEndsWithItsContainer(t *testing.T) {
	began := metav1.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	ended := metav1.NewTime(began.Add(5 * time.Hour))
	assert.Equal(t, ended.Time, finishTime(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{CreationTimestamp: began},
		Status: corev1.PodStatus{
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: began}},
			ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: ended}}}},
		},
	}))
}
