package fit

import (
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// topology has the trees that requests have needed, and keeps them up to date.
type topology struct {
	pool      *Pool
	hierarchy []string
	trees     map[treeKey]*tree
}

type treeKey struct{ labels, required string }

// maxTrees bounds the trees that follow each change of a node.
const maxTrees = 64

// layout is a tree, and the levels of it that a topology rule refers to.
type layout struct {
	*tree
	// gangLevel is the widest level allowed: the whole gang must lie within one of its domains.
	gangLevel int
	// clusterLevel is the widest allowed level whose domains each lie within one cluster.
	clusterLevel int
	// segmentLevel is the level within one of whose domains each segment must lie.
	segmentLevel int
}

func newTopology(p *Pool, hierarchy []string) topology {
	return topology{pool: p, hierarchy: hierarchy, trees: map[treeKey]*tree{}}
}

func (t *topology) add(n *Node) {
	for _, tree := range t.trees {
		tree.add(n)
	}
}

func (t *topology) remove(n *Node) {
	for _, tree := range t.trees {
		tree.remove(n)
	}
}

func (t *topology) tree(labels []string, required string) *tree {
	key := treeKey{strings.Join(labels, " "), required}
	if t.trees[key] != nil {
		return t.trees[key]
	}
	if len(t.trees) >= maxTrees {
		// A request may go on using an evicted tree, since it asks for its layout again after any node has changed.
		for _, tree := range t.trees {
			tree.evicted = true
		}
		clear(t.trees)
	}
	t.trees[key] = newTree(t.pool, labels, required)
	return t.trees[key]
}

func (t *topology) defaultLabels() []string {
	return slices.Concat([]string{model.ClusterLabel}, t.hierarchy)
}

// layout chooses the tree for a topology rule and the labels of a gang's groups. The choice depends on the nodes' labels.
//
// It follows the pool's hierarchy where it can. A required label goes above the hierarchy if it is
// not part of it, or if its values recur under different parents.
func (t *topology) layout(rule model.Topology, groupLabels []string) layout {
	if len(groupLabels) > 0 {
		return t.arrange(t.labelsForGroups(rule.Required, groupLabels), rule)
	}
	labels := t.defaultLabels()
	if rule.Required == "" {
		return t.arrange(labels, rule)
	}
	if slices.Contains(labels, rule.Required) {
		l := t.arrange(labels, rule)
		if l.valuesAreUnique(levelOf(labels, rule.Required)) {
			return l
		}
	}
	labels = slices.DeleteFunc(labels, func(label string) bool { return label == rule.Required })
	position := 0
	if rule.Segment > 0 {
		position = 1 // segments stay under the cluster, so that the gang as a whole can too
	}
	return t.arrange(slices.Insert(labels, position, rule.Required), rule)
}

// labelsForGroups puts the labels that a gang must keep to above the hierarchy, the widest first,
// so that the hierarchy splits none of their domains.
func (t *topology) labelsForGroups(required string, groupLabels []string) (labels []string) {
	own := slices.Clone(groupLabels)
	if required != "" {
		own = slices.Insert(own, 0, required)
	}
	domains := func(label string) int { return t.pool.labels.index(label).readyDomains }
	slices.SortStableFunc(own, func(a, b string) int { return domains(a) - domains(b) })
	for _, label := range slices.Concat([]string{model.ClusterLabel}, own, t.hierarchy) {
		if label != "" && !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	return labels
}

// levelOf is the level of a label in a tree of these labels. It is 0, the whole pool, for any other label.
func levelOf(labels []string, label string) int { return 1 + slices.Index(labels, label) }

func (t *topology) arrange(labels []string, rule model.Topology) layout {
	required, cluster := levelOf(labels, rule.Required), levelOf(labels, model.ClusterLabel)
	if rule.Preferred != "" && !slices.Contains(labels, rule.Preferred) {
		labels = slices.Insert(slices.Clone(labels), max(required, cluster), rule.Preferred)
	}
	var l layout
	switch {
	case rule.Segment == 0:
		l.gangLevel = required
	case rule.Required != "":
		l.segmentLevel = required
	default:
		l.segmentLevel = levelOf(labels, rule.Preferred)
	}
	l.clusterLevel = max(l.gangLevel, cluster)

	// Rules that follow the hierarchy share one tree, unless they must leave out nodes that lack the required label.
	if slices.Equal(labels, t.defaultLabels()) {
		l.tree = t.tree(labels, "")
		if l.levels[required].unlabelled == 0 {
			return l
		}
	}
	l.tree = t.tree(labels, rule.Required)
	return l
}
