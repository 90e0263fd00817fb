//go:build e2e

package kubernetes

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func testPinnedRefused(f *slurmFixture) {
	f.withFakeNodes(2).start()
	assert.Contains(f.t, f.submitRejected(fmt.Sprintf(`{queue: %[1]s, jobSetId: set, jobs: [{namespace: %[1]s, annotations: {muster.dev/pool: hpc},
		podSpec: {containers: [{name: main, image: busybox, resources: {limits: {cpu: 4, memory: 1Gi}}}]}}]}`, f.Name)), "Burstable")
	pinned := f.job("pinned", 1, guaranteed)
	lint, _ := f.muster.Command("lint", "-o", "json", "-").WithStdin(testbed.JSON(f.t, pinned)).Try()
	assert.Contains(f.t, lint, "pinned-cpu")
	f.Apply(pinned)
	f.awaitInvalid("pinned", "Burstable")

	// The API server assigns the QoS classes, so the assertions below confirm that each Pod is what the test meant it to be.
	f.Apply(f.job("fraction", 1, requesting("cpu", "3500m"), guaranteed), f.job("burstable", 1, guaranteed, func(p *corev1.PodTemplateSpec) {
		p.Spec.InitContainers = []corev1.Container{{Name: "first", Image: "busybox"}}
	}))
	assert.Equal(f.t, corev1.PodQOSGuaranteed, f.pods("pinned")[0].Status.QOSClass)
	assert.Equal(f.t, corev1.PodQOSGuaranteed, f.awaitAllocated("fraction", 1).pods[0].Status.QOSClass)
	assert.Equal(f.t, corev1.PodQOSBurstable, f.awaitAllocated("burstable", 1).pods[0].Status.QOSClass)
}

func testPinnedPodOfOtherScheduler(f *slurmFixture) {
	f.withFakeNodes(2).start()
	node, culprit := f.node(0), f.Name+"/culprit"
	f.Apply(pod("culprit", forSlurm, guaranteed, boundByOtherScheduler(node)), pod("innocent", forSlurm, boundByOtherScheduler(f.node(1))))
	assert.Equal(f.t, []string{culprit}, f.eventLog.AwaitNode(node, events.NodePinned).Pods)
	f.eventually(func(c assert.TestingT) { assert.Contains(c, f.shownNode(node).Note, culprit) })
	assert.Empty(f.t, f.shownNode(f.node(1)).Note)

	f.runSlurm("scontrol", "update", "nodename="+f.hosts[node], "state=drain", "reason=batch job complete failure")
	drained := f.eventLog.AwaitNode(node, events.NodeDrained)
	assert.Equal(f.t, "hpc", drained.Pool)
	assert.Equal(f.t, []string{culprit}, drained.Pods)
	recovery := regexp.MustCompile(`(?i)scontrol update \S+ state=resume`).FindString(drained.Message)
	require.NotEmpty(f.t, recovery, drained.Message)
	f.eventually(func(c assert.TestingT) {
		shown := f.shownNode(node)
		assert.Regexp(c, "(?i)drain", shown.SlurmState)
		for _, words := range []string{culprit, "batch job complete failure", recovery} {
			assert.Contains(c, shown.Note, words)
		}
	})
	assert.Contains(f.t, f.muster.Command("nodes").Run(f.t), culprit)

	f.Kubectl("delete", "pod", "culprit")
	f.runSlurm(strings.Fields(recovery)...)
	f.eventually(func(c assert.TestingT) { assert.Empty(c, f.shownNode(node).Note) })
}

func (f *fixture) shownNode(name string) query.Node {
	f.t.Helper()
	nodes := testbed.Decode[query.Page[query.Node]](f.t, f.muster.Command("nodes", "-o", "json").Run(f.t)).Items
	i := slices.IndexFunc(nodes, func(n query.Node) bool { return n.Name == name })
	require.NotEqual(f.t, -1, i, "muster nodes has no %s", name)
	return nodes[i]
}
