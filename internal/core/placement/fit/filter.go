package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// exclusion is why a member may not run on a node, whatever its room.
type exclusion uint8

const (
	notReady exclusion = iota // the zero value, so that a node is excluded until it has been tested
	notExcluded
	otherCluster
	selectorMismatch
	volumeOutOfReach
	noVolumeRoom
	featureMissing
	labelMissing
	cordoned
	tainted
	exclusionCount
)

// nodeMatcher tests nodes against a member's selectors and tolerations.
type nodeMatcher struct {
	needs              model.Needs
	requiredLabels     []string
	affinity           nodeaffinity.RequiredNodeAffinity
	access, volumeRoom []*nodeaffinity.LazyErrorNodeSelector
	// candidate is reused for each node.
	candidate corev1.Node
}

func newNodeMatcher(needs model.Needs, requiredLabels []string) *nodeMatcher {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: needs.NodeSelector}}
	if needs.NodeAffinity != nil {
		required := &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: needs.NodeAffinity}
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: required}
	}
	m := &nodeMatcher{needs: needs, requiredLabels: requiredLabels, affinity: nodeaffinity.GetRequiredNodeAffinity(pod)}
	for i := range needs.Access {
		m.access = append(m.access, nodeaffinity.NewLazyErrorNodeSelector(&needs.Access[i]))
	}
	for i := range needs.VolumeRoom {
		m.volumeRoom = append(m.volumeRoom, nodeaffinity.NewLazyErrorNodeSelector(&needs.VolumeRoom[i].Nodes))
	}
	return m
}

var cordonTaint = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}

func (m *nodeMatcher) exclusion(n *Node) exclusion {
	switch {
	case n == nil || !n.Ready():
		return notReady
	case m.needs.Cluster != "" && m.needs.Cluster != n.cluster:
		return otherCluster
	case !m.matchesSelectors(n):
		return selectorMismatch
	case !m.matchesAll(n, m.access):
		return volumeOutOfReach
	case !m.matchesAll(n, m.volumeRoom):
		return noVolumeRoom
	case len(n.spec.MissingFeatures(&m.needs)) > 0:
		return featureMissing
	case slices.ContainsFunc(m.requiredLabels, func(label string) bool { return !n.HasLabel(label) }):
		return labelMissing
	case n.spec.Cordoned && !tolerates(m.needs.Tolerations, cordonTaint):
		return cordoned
	case !tolerates(m.needs.Tolerations, n.spec.Taints):
		return tainted
	}
	return notExcluded
}

// matchesSelectors takes a selector that does not parse to match nothing. Validation rejects such selectors.
func (m *nodeMatcher) matchesSelectors(n *Node) bool {
	if len(m.needs.NodeSelector) == 0 && m.needs.NodeAffinity == nil {
		return true
	}
	matches, _ := m.affinity.Match(m.asKubernetesNode(n))
	return matches
}

func (m *nodeMatcher) matchesAll(n *Node, selectors []*nodeaffinity.LazyErrorNodeSelector) bool {
	for _, selector := range selectors {
		if matches, _ := selector.Match(m.asKubernetesNode(n)); !matches {
			return false
		}
	}
	return true
}

func (m *nodeMatcher) asKubernetesNode(n *Node) *corev1.Node {
	m.candidate.ObjectMeta = metav1.ObjectMeta{Name: n.Name(), Labels: n.spec.Labels}
	return &m.candidate
}

func tolerates(tolerations []corev1.Toleration, taints []corev1.Taint) bool {
	if len(taints) == 0 {
		return true
	}
	_, found := model.UntoleratedTaint(tolerations, taints)
	return !found
}

// nodeFilter remembers a matcher's result for each node of a pool.
type nodeFilter struct {
	matcher *nodeMatcher
	// seen is the pool's node revision that the results are for.
	seen   int
	byNode []exclusion
	// counts has the number of nodes with each result. The count for notReady means nothing.
	counts [exclusionCount]int
}

func (f *nodeFilter) allows(node int32) bool {
	return int(node) < len(f.byNode) && f.byNode[node] == notExcluded
}

func (f *nodeFilter) refresh(p *Pool) {
	f.byNode = extend(f.byNode, len(p.nodes))
	changed, complete := p.changes.since(f.seen)
	f.seen = p.NodeRevision()
	if !complete {
		for node := range p.nodes {
			f.retest(p, int32(node))
		}
		return
	}
	for _, node := range changed {
		f.retest(p, node)
	}
}

func (f *nodeFilter) retest(p *Pool, node int32) {
	f.counts[f.byNode[node]]--
	f.byNode[node] = f.matcher.exclusion(p.nodes[node])
	f.counts[f.byNode[node]]++
}

// FeasibleNodes reports, for each of a cluster's nodes, whether it is ready and all of the needs allow it, whatever its room.
func FeasibleNodes(needs []model.Needs, cluster string, nodes []model.Node) []bool {
	feasible := make([]bool, len(nodes))
	for i := range nodes {
		feasible[i] = nodes[i].Ready
	}
	for _, need := range needs {
		matcher := newNodeMatcher(need, nil)
		for i := range nodes {
			n := Node{listed: true, cluster: cluster, spec: nodes[i]}
			feasible[i] = feasible[i] && matcher.exclusion(&n) == notExcluded && nodes[i].Refusal(&need) == nil
		}
	}
	return feasible
}
