package claims

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-scheduler/muster/internal/core/model"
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

// selectorWithoutNodes matches every node but those named, of which there must be some.
func selectorWithoutNodes(names []string) *corev1.NodeSelector {
	var term corev1.NodeSelectorTerm
	for _, name := range names { // A requirement on a field takes only one value.
		other := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{name}}
		term.MatchFields = append(term.MatchFields, other)
	}
	return anyOf(term)
}

func allOf(requirements ...corev1.NodeSelectorRequirement) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: requirements}
}

func anyOf(terms ...corev1.NodeSelectorTerm) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: terms}
}

// termOf converts a selector of node labels. An empty one matches every node, whereas an empty term would match none.
func termOf(selector *metav1.LabelSelector) corev1.NodeSelectorTerm {
	var term corev1.NodeSelectorTerm
	add := func(key string, operator corev1.NodeSelectorOperator, values ...string) {
		term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: key, Operator: operator, Values: values})
	}
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		add(key, corev1.NodeSelectorOpIn, selector.MatchLabels[key])
	}
	for _, expression := range selector.MatchExpressions {
		add(expression.Key, corev1.NodeSelectorOperator(expression.Operator), expression.Values...)
	}
	if len(term.MatchExpressions) == 0 {
		add(model.ClaimCapacityPrefix+"nowhere", corev1.NodeSelectorOpDoesNotExist)
	}
	return term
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
