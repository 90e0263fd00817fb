package claims

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// NodeMatches reports whether a selector matches a node. A nil selector matches all nodes.
func NodeMatches(node *corev1.Node, selector *corev1.NodeSelector) bool {
	if selector == nil {
		return true
	}
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(selector).Match(node) // A selector that does not parse matches no node.
	return matches
}

// selectorForNode matches only the node of that name.
func selectorForNode(name string) *corev1.NodeSelector {
	byName := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{name}}
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{byName}}}}
}

// topologyKey is the node label that a selector requires to have one value: the zone label, for "zone in (east)".
// It is empty if the selector picks its nodes in another way.
func topologyKey(selector *corev1.NodeSelector) string {
	if selector == nil || len(selector.NodeSelectorTerms) != 1 {
		return ""
	}
	term := selector.NodeSelectorTerms[0]
	if len(term.MatchFields) > 0 {
		return corev1.LabelHostname
	}
	for _, expression := range term.MatchExpressions {
		if expression.Operator == corev1.NodeSelectorOpIn && len(expression.Values) == 1 {
			return expression.Key
		}
	}
	return ""
}

// termSet is a set of node selector terms, keyed by their text.
type termSet map[string]corev1.NodeSelectorTerm

func (s termSet) add(selector *corev1.NodeSelector) {
	for _, term := range selector.NodeSelectorTerms {
		s[term.String()] = term
	}
}

// selector matches the nodes that any of the terms matches.
func (s termSet) selector() *corev1.NodeSelector {
	selector := new(corev1.NodeSelector)
	for _, text := range slices.Sorted(maps.Keys(s)) {
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, s[text])
	}
	return selector
}
