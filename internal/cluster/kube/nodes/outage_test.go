package nodes

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster/kube/kubetest"
)

func TestMostAreSilent(t *testing.T) {
	for _, test := range []struct {
		down, up int
		want     bool
	}{{1, 0, false}, {1, 1, false}, {2, 1, false}, {2, 0, true}, {5, 5, false}, {6, 4, true}} {
		down := slices.Repeat([]*corev1.Node{kubetest.SilentNode()}, test.down)
		up := slices.Repeat([]*corev1.Node{kubetest.ReportingNode()}, test.up)
		assert.Equal(t, test.want, mostAreSilent(slices.Concat(down, up)), "%d down, %d up", test.down, test.up)
	}
}

func TestAnOutageIsRememberedOnceMostNodesAreBack(t *testing.T) {
	all := []*corev1.Node{kubetest.ReportingNode(), kubetest.SilentNode()}
	detector := &OutageDetector{ListNodes: func() []*corev1.Node { return all }}
	assert.Zero(t, detector.lastSeen())
	// The first node falls silent too, and then returns.
	for _, node := range []*corev1.Node{kubetest.SilentNode(), kubetest.ReportingNode()} {
		all[0] = node
		detector.lastCheck = time.Time{}
		assert.NotZero(t, detector.lastSeen())
	}
}
