package members

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/internal/cluster/kube/kubetest"
)

func TestAPodsOwnTolerationOfSilenceHolds(t *testing.T) {
	tolerated := func(toleration string) time.Duration {
		return toleratedSilence(kubetest.Pod(t, "spec: {tolerations: [{operator: Exists, "+toleration+"}]}"))
	}
	const unreachable = "key: node.kubernetes.io/unreachable, effect: NoExecute"
	assert.Equal(t, time.Hour, tolerated(unreachable+", tolerationSeconds: 3600"))
	assert.Greater(t, tolerated(unreachable), 10*365*24*time.Hour)
	assert.Zero(t, tolerated(unreachable+", tolerationSeconds: 300"), "admission adds that one")
	assert.Zero(t, tolerated(""), "one for every taint says nothing of dead nodes")
}
