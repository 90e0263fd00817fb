package nodes

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster/kube/kubetest"
	"github.com/muster-scheduler/muster/internal/core/model"
)

func refusedPod(t *testing.T, uid int, reason, spec string) *corev1.Pod {
	return kubetest.Pod(t, fmt.Sprintf(`{metadata: {uid: u%d}, status: {phase: Failed, reason: %s},
		spec: {nodeName: up, containers: [{resources: {requests: {cpu: 2, nvidia.com/gpu: 4}}}], %s}}`, uid, reason, spec))
}

func TestANodeIsAvoidedForAGrowingTime(t *testing.T) {
	refusals := NewRefusals()
	now := kubetest.Epoch
	for i, want := range []time.Duration{20 * time.Second, 40 * time.Second, 80 * time.Second} {
		// The Pods of one placement count once, however often they are seen.
		for _, uid := range []int{2 * i, 2*i + 1, 2 * i} {
			refusals.Record(refusedPod(t, uid, "UnexpectedAdmissionError", ""), now)
		}
		inForce := refusals.OnNode("up", now)
		require.Len(t, inForce, 1)
		assert.Equal(t, now.Add(want), inForce[0].Until.Time)
		now = now.Add(want)
		assert.Empty(t, refusals.OnNode("up", now))
	}
	now = now.Add(refusalsKept)
	refusals.Record(refusedPod(t, 9, "UnexpectedAdmissionError", ""), now)
	assert.Equal(t, now.Add(firstAvoidance), refusals.OnNode("up", now)[0].Until.Time, "old refusals are forgotten")
}

func TestARefusalCoversOnlyMembersLikeTheRefusedOne(t *testing.T) {
	members := []model.Needs{
		{Requests: model.Resources{"cpu": 2000, model.GPU: 4}, Features: []string{"sysctl net.core.somaxconn"}},
		{Requests: model.Resources{"cpu": 2000, model.GPU: 4}},
		{Requests: model.Resources{"cpu": 1000, model.GPU: 1}},
		{Requests: model.Resources{"cpu": 8000}},
	}
	for reason, want := range map[string][]bool{
		"SysctlForbidden":          {true, false, false, false},
		"UnexpectedAdmissionError": {true, true, true, false},
		"OutOfcpu":                 {true, true, false, true},
		"NodeShutdown":             {true, true, true, true},
	} {
		refusal := RefusalOf(refusedPod(t, 0, reason, "securityContext: {sysctls: [{name: net.core.somaxconn, value: '1024'}]}"))
		for i := range members {
			assert.Equal(t, want[i], refusal.Covers(&members[i]), "%s, member %d", reason, i)
		}
	}
}
