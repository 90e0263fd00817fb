package kubetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// Epoch is an arbitrary time for a test to begin at.
var Epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// Pod parses a Pod from YAML.
func Pod(t testing.TB, text string) *corev1.Pod {
	t.Helper()
	pod := new(corev1.Pod)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), pod))
	return pod
}

// ReportingNode returns a node that is not silent.
func ReportingNode() *corev1.Node { return new(corev1.Node) }

// SilentNode returns a node whose kubelet stopped reporting at the Epoch.
func SilentNode() *corev1.Node {
	unknown := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(Epoch)}
	return &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{unknown}}}
}
