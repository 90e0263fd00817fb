package claims

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// topologyLabels are the labels that say where a volume is. Two are deprecated, and have successors.
var topologyLabels = []struct{ key, successor string }{
	{key: corev1.LabelTopologyZone},
	{key: corev1.LabelTopologyRegion},
	{key: corev1.LabelFailureDomainBetaZone, successor: corev1.LabelTopologyZone},
	{key: corev1.LabelFailureDomainBetaRegion, successor: corev1.LabelTopologyRegion},
}

// VolumeNodes is where a free volume is, by its node affinity or else by its zones. It is nil for a volume that is everywhere.
func VolumeNodes(volume *corev1.PersistentVolume) *corev1.NodeSelector {
	if volume.Spec.NodeAffinity != nil {
		return volume.Spec.NodeAffinity.Required
	}
	zones := volume.Labels[corev1.LabelTopologyZone]
	if zones == "" {
		return nil
	}
	return anyOf(allOf(hasListedValue(corev1.LabelTopologyZone, zones)))
}

// CanReach reports whether a Pod on the node can use a volume that is bound to its claim.
func CanReach(node *corev1.Node, volume *corev1.PersistentVolume) bool {
	return !slices.ContainsFunc(boundVolumeNodes(volume), func(selector *corev1.NodeSelector) bool { return !NodeMatches(node, selector) })
}

// boundVolumeNodes has a selector for a volume's node affinity, and one for each of its topology labels. A node must match them all.
func boundVolumeNodes(volume *corev1.PersistentVolume) []*corev1.NodeSelector {
	var selectors []*corev1.NodeSelector
	if affinity := requiredAffinity(volume); affinity != nil {
		terms := termSet{}
		terms.add(affinity)
		// A node may have only the labels of the CSI driver that has taken the volume over.
		if translated := requiredAffinity(asCSIVolume(volume)); translated != nil {
			terms.add(translated)
		}
		selectors = append(selectors, terms.selector())
	}
	for _, label := range topologyLabels {
		if values := volume.Labels[label.key]; values != "" {
			selectors = append(selectors, nodesInTopology(label.key, label.successor, values))
		}
	}
	return selectors
}

func requiredAffinity(volume *corev1.PersistentVolume) *corev1.NodeSelector {
	if volume.Spec.NodeAffinity == nil {
		return nil
	}
	return volume.Spec.NodeAffinity.Required
}

// nodesInTopology also matches a node with none of the topology labels, as in a cluster of one zone.
func nodesInTopology(key, successor, values string) *corev1.NodeSelector {
	var unlabelled corev1.NodeSelectorTerm
	for _, label := range topologyLabels {
		unlabelled.MatchExpressions = append(unlabelled.MatchExpressions, lacksLabel(label.key))
	}
	terms := []corev1.NodeSelectorTerm{allOf(hasListedValue(key, values)), unlabelled}
	if successor != "" {
		terms = append(terms, allOf(hasListedValue(successor, values), lacksLabel(key)))
	}
	return anyOf(terms...)
}

// hasListedValue takes the values as a volume's label lists them: east__west.
func hasListedValue(key, values string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: strings.Split(values, "__")}
}

func lacksLabel(key string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist}
}
