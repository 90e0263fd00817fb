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

func testPinnedRefused(s *slurmScene) {
	s.fake(2).start()
	assert.Contains(s.t, s.rejection(fmt.Sprintf(`{queue: %[1]s, jobSetId: set, jobs: [{namespace: %[1]s, annotations: {muster.dev/pool: hpc},
		podSpec: {containers: [{name: main, image: busybox, resources: {limits: {cpu: 4, memory: 1Gi}}}]}}]}`, s.Name)), "Burstable")
	pinned := s.job("pinned", 1, guaranteed)
	lint, _ := s.muster.Command("lint", "-o", "json", "-").With(testbed.JSON(s.t, pinned)).Try()
	assert.Contains(s.t, lint, "pinned-cpu")
	s.Apply(pinned)
	s.awaitInvalid("pinned", "Burstable")

	// Kubernetes is the judge of which class each has.
	s.Apply(s.job("fraction", 1, requesting("cpu", "3500m"), guaranteed), s.job("burstable", 1, guaranteed, func(p *corev1.PodTemplateSpec) {
		p.Spec.InitContainers = []corev1.Container{{Name: "first", Image: "busybox"}}
	}))
	assert.Equal(s.t, corev1.PodQOSGuaranteed, s.pods("pinned")[0].Status.QOSClass)
	assert.Equal(s.t, corev1.PodQOSGuaranteed, s.awaitAllocated("fraction", 1).pods[0].Status.QOSClass)
	assert.Equal(s.t, corev1.PodQOSBurstable, s.awaitAllocated("burstable", 1).pods[0].Status.QOSClass)
}

func testPinnedLodger(s *slurmScene) {
	s.fake(2).start()
	node, culprit := s.node(0), s.Name+"/culprit"
	s.Apply(pod("culprit", forSlurm, guaranteed, lodging(node)), pod("innocent", forSlurm, lodging(s.node(1))))
	assert.Equal(s.t, []string{culprit}, s.stories.AwaitNode(node, events.NodePinned).Pods)
	s.eventually(func(c assert.TestingT) { assert.Contains(c, s.shownNode(node).Note, culprit) })
	assert.Empty(s.t, s.shownNode(s.node(1)).Note)

	s.run("scontrol", "update", "nodename="+s.hosts[node], "state=drain", "reason=batch job complete failure")
	drained := s.stories.AwaitNode(node, events.NodeDrained)
	assert.Equal(s.t, "hpc", drained.Pool)
	assert.Equal(s.t, []string{culprit}, drained.Pods)
	recovery := regexp.MustCompile(`(?i)scontrol update \S+ state=resume`).FindString(drained.Message)
	require.NotEmpty(s.t, recovery, drained.Message)
	s.eventually(func(c assert.TestingT) {
		shown := s.shownNode(node)
		assert.Regexp(c, "(?i)drain", shown.SlurmState)
		for _, words := range []string{culprit, "batch job complete failure", recovery} {
			assert.Contains(c, shown.Note, words)
		}
	})
	assert.Contains(s.t, s.muster.Command("nodes").Run(s.t), culprit)

	s.Kubectl("delete", "pod", "culprit")
	s.run(strings.Fields(recovery)...)
	s.eventually(func(c assert.TestingT) { assert.Empty(c, s.shownNode(node).Note) })
}

func (s *scene) shownNode(name string) query.Node {
	s.t.Helper()
	nodes := testbed.Decode[query.Page[query.Node]](s.t, s.muster.Command("nodes", "-o", "json").Run(s.t)).Items
	i := slices.IndexFunc(nodes, func(n query.Node) bool { return n.Name == name })
	require.NotEqual(s.t, -1, i, "muster nodes has no %s", name)
	return nodes[i]
}
