package kube

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestAPodsOwnTolerationOfSilenceHolds(t *testing.T) {
	tolerated := func(toleration string) time.Duration {
		return toleratedSilence(parse[corev1.Pod](t, "spec: {tolerations: [{operator: Exists, "+toleration+"}]}"))
	}
	const unreachable = "key: node.kubernetes.io/unreachable, effect: NoExecute"
	assert.Equal(t, time.Hour, tolerated(unreachable+", tolerationSeconds: 3600"))
	assert.Greater(t, tolerated(unreachable), 10*365*24*time.Hour)
	assert.Zero(t, tolerated(unreachable+", tolerationSeconds: 300"), "admission adds that one")
	assert.Zero(t, tolerated(""), "one for every taint says nothing of dead nodes")
}

func TestMostAreSilent(t *testing.T) {
	c := offline(t)
	for _, test := range []struct {
		down, up int
		want     bool
	}{{1, 0, false}, {1, 1, false}, {2, 1, false}, {2, 0, true}, {5, 5, false}, {6, 4, true}} {
		nodes := slices.Concat(slices.Repeat([]*corev1.Node{c.nodes.Get("", "down")}, test.down), slices.Repeat([]*corev1.Node{c.nodes.Get("", "up")}, test.up))
		assert.Equal(t, test.want, mostAreSilent(nodes), "%d down, %d up", test.down, test.up)
	}
}

func TestAnOutageIsRememberedOnceMostNodesAreBack(t *testing.T) {
	c := offline(t)
	assert.Zero(t, c.outage.lastSeen(c.nodes))
	up := c.nodes.Get("", "up")
	silenced := c.nodes.Get("", "down").DeepCopy()
	silenced.Name = up.Name
	for _, node := range []*corev1.Node{silenced, up} {
		require.NoError(t, c.nodes.GetIndexer().Update(node))
		c.outage.checked = time.Time{}
		assert.NotZero(t, c.outage.lastSeen(c.nodes))
	}
}
