package yamldoc

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster-scheduler/muster/events"
)

// Value is a place in a document. One that is absent still has a path, and
// takes its line from its parent.
type Value struct {
	node   *yaml.Node
	line   int
	parent *Value
	key    string
	index  int // counts from 1; 0 for a field
	report *Report
}

func (v *Value) child(node *yaml.Node, line int, key string, index int) *Value {
	if node != nil && node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return &Value{node: node, line: line, parent: v, key: key, index: index, report: v.report}
}

// Present reports whether the file has anything at this place.
func (v *Value) Present() bool { return v.node != nil }

// IsMap reports whether the value has fields.
func (v *Value) IsMap() bool { return v.node != nil && v.node.Kind == yaml.MappingNode }

// Text is the value as it is written, if it is a single one.
func (v *Value) Text() string {
	if v.node == nil || v.node.Tag == nullTag {
		return ""
	}
	return v.node.Value
}

// Line counts from 1.
func (v *Value) Line() int { return v.line }

// Field is the value at a path of field names. A name in the wrong case is
// found only if the right one is not there.
func (v *Value) Field(path ...string) *Value {
	if len(path) == 0 {
		return v
	}
	found := v.child(nil, v.line, path[0], 0)
	for key, value := range pairs(v.node) {
		if key.Value == path[0] {
			found = v.child(value, key.Line, key.Value, 0)
			break
		} else if !found.Present() && strings.EqualFold(key.Value, path[0]) {
			found = v.child(value, key.Line, key.Value, 0)
		}
	}
	return found.Field(path[1:]...)
}

// Index is a list's ith item.
func (v *Value) Index(i int) *Value {
	if v.node == nil || v.node.Kind != yaml.SequenceNode || i >= len(v.node.Content) {
		return v.child(nil, v.line, "", i+1)
	}
	return v.child(v.node.Content[i], v.node.Content[i].Line, "", i+1)
}

// Path reads like jobs[1].annotations["muster.dev/pool"].
func (v *Value) Path() string {
	switch {
	case v.parent == nil:
		return ""
	case v.index > 0:
		return v.parent.Path() + "[" + strconv.Itoa(v.index-1) + "]"
	case !events.ValidName(v.key):
		return v.parent.Path() + "[" + strconv.Quote(v.key) + "]"
	case v.parent.parent == nil:
		return v.key
	}
	return v.parent.Path() + "." + v.key
}

// Errorf reports a fault at this place.
func (v *Value) Errorf(format string, args ...any) { v.report.errors.add(v.fault(format, args)) }

// Warnf reports something at this place that is ignored.
func (v *Value) Warnf(format string, args ...any) { v.report.warnings.add(v.fault(format, args)) }

func (v *Value) fault(format string, args []any) events.Fault {
	return events.Fault{Path: v.Path(), Line: v.line, Message: fmt.Sprintf(format, args...)}
}

// pairs yields a map's own keys and values, then those that it merges with <<.
func pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) { yieldPairs(node, yield) }
}

func yieldPairs(node *yaml.Node, yield func(key, value *yaml.Node) bool) bool {
	if node != nil && node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node == nil || node.Kind != yaml.MappingNode {
		return true
	}
	var merged []*yaml.Node
	for i := 0; i < len(node.Content); i += 2 {
		switch key, value := node.Content[i], node.Content[i+1]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case !yield(key, value):
			return false
		}
	}
	for _, other := range merged {
		if !yieldPairs(other, yield) {
			return false
		}
	}
	return true
}
