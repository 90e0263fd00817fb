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

// awaitWaiting waits for the Event that says why a Job waits, and wants none of its Pods bound.
func (s *scene) awaitWaiting(job string) {
	s.t.Helper()
	s.awaitEvent("Job/"+job, "FailedScheduling", "")
	assert.Empty(s.t, s.pods(job).Bound().Names(), "bound Pods")
}

func testTaints(t *testing.T, b bed) {
	s := b.fake(t, 0)
	s.nodes.Add(2, func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	})
	s.start()
	s.Apply(job("plain", 2))
	s.awaitUnbound("plain", events.ReasonNoMatchingNodes)
	s.Apply(job("tolerant", 2, func(p *corev1.PodTemplateSpec) {
		p.Spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
	}))
	s.awaitRunning("tolerant", 2)
}

func testCordon(t *testing.T, b bed) {
	s := b.fake(t, 2)
	s.Kubectl("cordon", s.node(1))
	s.start()
	s.Apply(job("train", 2))
	s.awaitUnbound("train", events.ReasonNeverFits)
	s.Kubectl("uncordon", s.node(1))
	s.awaitRunning("train", 2)
}

func testNodeAffinity(t *testing.T, b bed) {
	s := b.fake(t, 0)
	s.nodes.Add(2, inRack("a"))
	s.start()
	s.Apply(job("train", 2, func(p *corev1.PodTemplateSpec) {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: "rack", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"a"}},
			}}},
		}}}
	}))
	s.awaitUnbound("train", events.ReasonNoMatchingNodes)
	rack := s.nodes.Add(2, inRack("b"))
	_, pods := s.awaitRunning("train", 2)
	assert.Equal(t, rack, pods.Nodes())
}

func testHostPorts(t *testing.T, b bed) {
	listens := func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
	}
	s := b.fake(t, 2)
	s.Apply(pod("lodger", cpu("100m"), listens, lodging(s.node(0))))
	s.start()
	s.Apply(job("web", 2, cpu("100m"), listens))
	s.awaitWaiting("web")
	s.nodes.Add(1)
	_, pods := s.awaitRunning("web", 2)
	assert.Equal(t, []string{s.node(1), s.node(2)}, pods.Nodes())
}

func podsOf(workload, topologyKey string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{
		TopologyKey: topologyKey, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{workloadLabel: workload}},
	}}
}

func apartFromTrain(p *corev1.PodTemplateSpec) {
	p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: podsOf("train", corev1.LabelHostname),
	}}
}

func testAntiAffinity(t *testing.T, b bed) {
	// The rule holds both ways: the lodger's keeps the Job off its node.
	s := b.fake(t, 3)
	s.Apply(pod("lodger", cpu("100m"), apartFromTrain, lodging(s.node(0))))
	s.start()
	s.Apply(job("train", 3, cpu("100m"), apartFromTrain))
	s.awaitWaiting("train")
	s.nodes.Add(1)
	_, pods := s.awaitRunning("train", 3)
	assert.Equal(t, []string{s.node(1), s.node(2), s.node(3)}, pods.Nodes())
}

func testPodAffinity(t *testing.T, b bed) {
	s := b.fake(t, 0)
	s.nodes.Add(2, inRack("a"))
	rack := s.nodes.Add(3, inRack("b"))
	s.start()
	s.Apply(job("train", 2, func(p *corev1.PodTemplateSpec) {
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: podsOf("cache", "rack")}}
	}))
	s.awaitWaiting("train")
	s.Apply(pod("cache", lodging(rack[0])))
	_, pods := s.awaitRunning("train", 2)
	assert.Equal(t, rack[1:], pods.Nodes())
}

func testSpread(t *testing.T, b bed) {
	s := b.fake(t, 0)
	s.nodes.Add(4, inRack("a"))
	s.nodes.Add(1, inRack("b"))
	s.start()
	s.Apply(job("train", 4, func(p *corev1.PodTemplateSpec) {
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: "rack", WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: podsOf("train", "")[0].LabelSelector},
		}
	}))
	assert.Contains(t, s.awaitUnbound("train", events.ReasonInsufficientResources), "not within its topology spread constraint")
	s.nodes.Add(1, inRack("b"))
	_, pods := s.awaitRunning("train", 4)
	assert.Subset(t, pods.Nodes(), []string{s.node(4), s.node(5)})
}

func testUnsupportedConstraint(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	s.Apply(job("train", 2, apartFromTrain, func(p *corev1.PodTemplateSpec) {
		term := &p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
		term.NamespaceSelector = term.LabelSelector
	}))
	s.awaitEvent("Job/train", "FailedScheduling", "namespaceSelector")
	assert.Contains(t, s.awaitUnbound("train", events.ReasonUnsupportedConstraint), "namespaceSelector")
}

func testQueueNamespaces(t *testing.T, b bed) {
	s := b.fake(t, 1)
	s.startWith(settings{top: fmt.Sprintf("queues: [{name: %s, namespaces: [elsewhere]}, {name: open, namespaces: [%[1]s]}, {name: other}]", s.Name)})
	_, err := s.muster.Command("submit", "-").With(s.jobFile(1, "")).Try()
	require.ErrorContains(t, err, "elsewhere")

	s.Apply(job("trespasser", 1))
	s.awaitEvent("Job/trespasser", "GangInvalid", "elsewhere")
	s.Apply(job("guest", 1, annotated("muster.dev/queue", "other")))
	s.awaitEvent("Job/guest", "GangInvalid", "queue other may not use the namespace")
	s.Apply(pod("welcome", annotated("muster.dev/queue", "open")))
	s.stories.Await("open/welcome", events.Running)
	assert.Empty(t, s.pods("trespasser").Bound().Names())
}
