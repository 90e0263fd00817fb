package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/internal/cluster/kube/kubetest"
	"github.com/muster-scheduler/muster/internal/core/model"
)

func TestANodeThatNoLongerSuitsAMember(t *testing.T) {
	const (
		inRack   = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: Exists}]}]}}}"
		restarts = "containers: [{restartPolicyRules: [{action: RestartAllContainers}]}]"
	)
	for _, test := range []struct{ pod, node, want string }{
		{"", "", ""},
		{"", "spec: {unschedulable: true}", "its node has been cordoned"},
		{"tolerations: [{operator: Exists}]", "spec: {unschedulable: true, taints: [{key: a, effect: NoExecute}]}", ""},
		{"", "spec: {taints: [{key: a, effect: NoSchedule}]}", "its node now has the taint a:NoSchedule"},
		{"", "spec: {taints: [{key: a, effect: PreferNoSchedule}]}", ""},
		{"nodeSelector: {rack: a}", "metadata: {labels: {rack: b}}", "its node's labels do not match its selector or node affinity"},
		{inRack, "", "its node's labels do not match its selector or node affinity"},
		{inRack + ", nodeSelector: {rack: a}", "metadata: {labels: {rack: a}}", ""},
		{restarts, "", "its node does not declare the feature RestartAllContainersOnContainerExits"},
		{restarts, "status: {declaredFeatures: [RestartAllContainersOnContainerExits]}", ""},
	} {
		node := new(corev1.Node)
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+test.node+"}"), node))
		needs := model.NeedsOf(kubetest.Pod(t, "spec: {"+test.pod+"}"))
		assert.Equal(t, test.want, describeMismatch(&needs, node), "%+v", test)
	}
}

func TestAnEvictionPutsANodeInDoubtUntilItIsSettled(t *testing.T) {
	evictions := NewEvictions()
	evict := func() { evictions.Record(kubetest.Pod(t, "spec: {nodeName: up}")) }
	evict()
	assert.Nil(t, evictions.doubt("other"))
	settle := evictions.doubt("up")
	require.NotNil(t, settle)

	evict()
	settle()
	settle = evictions.doubt("up")
	require.NotNil(t, settle, "the node was read before the second eviction")
	settle()
	assert.Nil(t, evictions.doubt("up"))
}
