package yamldoc

import (
	"bytes"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/muster-scheduler/muster/events"
)

// The limits on a file, with its aliases expanded.
const (
	maxDepth     = 64
	maxValues    = 2_000_000
	maxTextBytes = 4 * events.MaxFileSize
)

var (
	errTooManyValues = fmt.Errorf(
		"the file has more than the limit of %d values or lines, counting what its aliases expand to; split it", maxValues)
	errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)
)

// estimateValues counts the marks that can begin a value, which is far cheaper than parsing.
func estimateValues(text []byte) int {
	count := func(mark string) int { return bytes.Count(text, []byte(mark)) }
	lines := max(count("\n"), count("\r"))
	return lines + count(",") + count("[") + count("{") + count("- ") + count("? ")
}

// checkLimits checks the size that a file's documents would have with their aliases expanded, without expanding them.
func checkLimits(roots []*yaml.Node) error {
	anchors := anchorSizes{}
	var total expandedSize
	for _, root := range roots {
		size, err := anchors.measure(root, 1)
		if err != nil {
			return err
		}
		if err := total.addChild(size, root.Line); err != nil {
			return err
		}
	}
	return nil
}

// expandedSize is the size of a node with its aliases expanded.
type expandedSize struct {
	values    int
	textBytes int
	// depth is the number of levels below the node.
	depth int
}

// addChild adds the size of a child that begins at a line, and fails if the sum is past a limit.
func (s *expandedSize) addChild(child expandedSize, line int) error {
	s.values += child.values
	s.textBytes += child.textBytes
	s.depth = max(s.depth, child.depth+1)
	switch {
	case s.values > maxValues:
		return lineError{line, errTooManyValues}
	case s.textBytes > maxTextBytes:
		return lineError{line, fmt.Errorf("the file's aliases expand to more than the limit of %d MiB; split it", maxTextBytes>>20)}
	}
	return nil
}

// anchorSizes has the size of each anchored node that has been measured completely.
type anchorSizes map[*yaml.Node]expandedSize

// measure returns the size of a node at a depth. The root of a document is at depth 1.
func (anchors anchorSizes) measure(node *yaml.Node, depth int) (expandedSize, error) {
	size := expandedSize{values: 1, textBytes: len(node.Value)}
	if node.Kind == yaml.AliasNode {
		anchorSize, measured := anchors[node.Alias]
		if !measured {
			return size, lineError{node.Line, fmt.Errorf("the alias *%s is inside its own anchor", node.Value)}
		}
		size = anchorSize
	}
	if depth+size.depth > maxDepth {
		return size, lineError{node.Line, errTooDeep}
	}
	if err := checkMerges(node); err != nil {
		return size, err
	}
	for _, child := range node.Content {
		childSize, err := anchors.measure(child, depth+1)
		if err != nil {
			return size, err
		}
		if err := size.addChild(childSize, child.Line); err != nil {
			return size, err
		}
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size, nil
}

// checkMerges refuses a << that would merge nothing, as happens when the * of an alias is forgotten.
func checkMerges(node *yaml.Node) error {
	for key, value := range ownEntries(node) {
		if key.Tag != mergeTag {
			continue
		}
		for _, source := range mergeSources(value) {
			if resolveAlias(source).Kind != yaml.MappingNode {
				return lineError{source.Line, errors.New("<< can merge only maps; write it like <<: *anchor")}
			}
		}
	}
	return nil
}
