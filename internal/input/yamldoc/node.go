package yamldoc

import (
	"iter"

	"go.yaml.in/yaml/v3"
)

// resolveAlias returns the anchored node for an alias, and any other node as it is.
func resolveAlias(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// ownEntries yields the keys and values that are written in a map, any << included.
// It yields nothing for a node that is not a map.
func ownEntries(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if node == nil || node.Kind != yaml.MappingNode {
			return
		}
		for i := 0; i < len(node.Content); i += 2 {
			if !yield(node.Content[i], node.Content[i+1]) {
				return
			}
		}
	}
}

// allEntries yields a map's own keys and values, and then the entries that the map merges with <<.
// A key may come more than once. Its first value is the value that counts.
func allEntries(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) { yieldAllEntries(node, yield) }
}

// yieldAllEntries returns false as soon as yield does.
func yieldAllEntries(node *yaml.Node, yield func(key, value *yaml.Node) bool) bool {
	var sources []*yaml.Node
	for key, value := range ownEntries(resolveAlias(node)) {
		if key.Tag == mergeTag {
			sources = append(sources, mergeSources(value)...)
			continue
		}
		if !yield(key, value) {
			return false
		}
	}
	for _, source := range sources {
		if !yieldAllEntries(source, yield) {
			return false
		}
	}
	return true
}

// mergeSources lists the nodes that the value of a << names.
func mergeSources(value *yaml.Node) []*yaml.Node {
	if value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}
