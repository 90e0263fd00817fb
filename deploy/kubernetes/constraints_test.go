//go:build e2e

package kubernetes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/events"
)

// awaitWaiting waits for the Event that says why a Job waits, and asserts that none of its Pods is bound.
func (f *fixture) awaitWaiting(job string) {
	f.t.Helper()
	f.awaitEvent("Job/"+job, "FailedScheduling", "")
	assert.Empty(f.t, f.pods(job).Bound().Names(), "bound Pods")
}

func testTaints(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	f.nodes.Add(2, func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	})
	f.start()
	f.Apply(job("plain", 2))
	f.awaitUnbound("plain", events.ReasonNoMatchingNodes)
	f.Apply(job("tolerant", 2, func(p *corev1.PodTemplateSpec) {
		p.Spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
	}))
	f.awaitRunning("tolerant", 2)
}

func testCordon(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2)
	f.Kubectl("cordon", f.node(1))
	f.start()
	f.Apply(job("train", 2))
	f.awaitUnbound("train", events.ReasonNeverFits)
	f.Kubectl("uncordon", f.node(1))
	f.awaitRunning("train", 2)
}

func testNodesComeAndGo(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(job("train", 3))
	f.awaitUnbound("train", events.ReasonNeverFits)
	f.Kubectl("delete", "node", f.node(0))
	f.nodes.Add(2)
	_, pods := f.awaitRunning("train", 3)
	assert.Equal(t, []string{f.node(1), f.node(2), f.node(3)}, pods.Nodes())
}

func testNodeAffinity(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	f.nodes.Add(2, inRack("a"))
	f.start()
	f.Apply(job("train", 2, func(p *corev1.PodTemplateSpec) {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: "rack", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"a"}},
			}}},
		}}}
	}))
	f.awaitUnbound("train", events.ReasonNoMatchingNodes)
	rack := f.nodes.Add(2, inRack("b"))
	_, pods := f.awaitRunning("train", 2)
	assert.Equal(t, rack, pods.Nodes())
}

func testHostPorts(t *testing.T, suite testSuite) {
	listens := func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
	}
	f := suite.newFakeFixture(t, 2)
	f.Apply(pod("lodger", cpu("100m"), listens, boundByOtherScheduler(f.node(0))))
	f.start()
	f.Apply(job("web", 2, cpu("100m"), listens))
	f.awaitWaiting("web")
	f.nodes.Add(1)
	_, pods := f.awaitRunning("web", 2)
	assert.Equal(t, []string{f.node(1), f.node(2)}, pods.Nodes())
}

func affinityTerms(workload, topologyKey string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{
		TopologyKey: topologyKey, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{workloadLabel: workload}},
	}}
}

func antiAffinityToTrain(p *corev1.PodTemplateSpec) {
	p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: affinityTerms("train", corev1.LabelHostname),
	}}
}

func testAntiAffinity(t *testing.T, suite testSuite) {
	// Anti-affinity holds both ways: the rule of the other scheduler's Pod keeps the Job off that Pod's node.
	f := suite.newFakeFixture(t, 3)
	f.Apply(pod("lodger", cpu("100m"), antiAffinityToTrain, boundByOtherScheduler(f.node(0))))
	f.start()
	f.Apply(job("train", 3, cpu("100m"), antiAffinityToTrain))
	f.awaitWaiting("train")
	f.nodes.Add(1)
	_, pods := f.awaitRunning("train", 3)
	assert.Equal(t, []string{f.node(1), f.node(2), f.node(3)}, pods.Nodes())
}

func testPodAffinity(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	f.nodes.Add(2, inRack("a"))
	rack := f.nodes.Add(3, inRack("b"))
	f.start()
	f.Apply(job("train", 2, func(p *corev1.PodTemplateSpec) {
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: affinityTerms("cache", "rack")}}
	}))
	f.awaitWaiting("train")
	f.Apply(pod("cache", boundByOtherScheduler(rack[0])))
	_, pods := f.awaitRunning("train", 2)
	assert.Equal(t, rack[1:], pods.Nodes())
}

func testSpread(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	f.nodes.Add(4, inRack("a"))
	f.nodes.Add(1, inRack("b"))
	f.start()
	f.Apply(job("train", 4, func(p *corev1.PodTemplateSpec) {
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: "rack", WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: affinityTerms("train", "")[0].LabelSelector},
		}
	}))
	assert.Contains(t, f.awaitUnbound("train", events.ReasonInsufficientResources), "not within its topology spread constraint")
	f.nodes.Add(1, inRack("b"))
	_, pods := f.awaitRunning("train", 4)
	assert.Subset(t, pods.Nodes(), []string{f.node(4), f.node(5)})
}

func testUnsupportedConstraint(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(job("train", 2, antiAffinityToTrain, func(p *corev1.PodTemplateSpec) {
		term := &p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
		term.NamespaceSelector = term.LabelSelector
	}))
	f.awaitEvent("Job/train", "FailedScheduling", "namespaceSelector")
	assert.Contains(t, f.awaitUnbound("train", events.ReasonUnsupportedConstraint), "namespaceSelector")
}

func testQueueNamespaces(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1)
	f.startWith(settings{top: fmt.Sprintf("queues: [{name: %s, namespaces: [elsewhere]}, {name: open, namespaces: [%[1]s]}, {name: other}]", f.Name)})
	_, err := f.muster.Command("submit", "-").WithStdin(f.jobFile(1, "")).Try()
	require.ErrorContains(t, err, "elsewhere")

	f.Apply(job("trespasser", 1))
	f.awaitEvent("Job/trespasser", "GangInvalid", "elsewhere")
	f.Apply(job("guest", 1, annotated("muster.dev/queue", "other")))
	f.awaitEvent("Job/guest", "GangInvalid", "queue other may not use the namespace")
	f.Apply(pod("welcome", annotated("muster.dev/queue", "open")))
	f.eventLog.Await("open/welcome", events.Running)
	assert.Empty(t, f.pods("trespasser").Bound().Names())
}
