package yamldoc

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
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
	file   *file
}

// file is what the values of one file share.
type file struct {
	report  *Report
	indexes map[*yaml.Node]map[string]pair
	ignored int // unknown fields so far
}

type pair struct{ key, value *yaml.Node }

func (v *Value) child(node *yaml.Node, line int, key string, index int) *Value {
	return &Value{node: resolve(node), line: line, parent: v, key: key, index: index, file: v.file}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Muted is the same place, but what is found at or under it goes unreported.
func (v *Value) Muted() *Value {
	muted := *v
	muted.file = &file{report: new(Report), indexes: v.file.indexes}
	return &muted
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

// IsNumberOrBool reports whether a stricter reader would refuse the value as text.
func (v *Value) IsNumberOrBool() bool {
	return v.node != nil && slices.Contains([]string{"!!int", "!!float", "!!bool"}, v.node.ShortTag())
}

// Line counts from 1.
func (v *Value) Line() int { return v.line }

// Field is the value at a path of field names. A name in the wrong case is
// found only if the right one is not there.
func (v *Value) Field(path ...string) *Value {
	for _, name := range path {
		index := v.byName()
		found, ok := index[name]
		if !ok && len(index) > 0 {
			found, ok = index[strings.ToLower(name)]
		}
		if ok {
			v = v.child(found.value, found.key.Line, found.key.Value, 0)
		} else {
			v = v.child(nil, v.line, name, 0)
		}
	}
	return v
}

// byName indexes a map once, or visiting each of its fields would be quadratic.
func (v *Value) byName() map[string]pair {
	index, done := v.file.indexes[v.node]
	if done || !v.IsMap() {
		return index
	}
	index = map[string]pair{}
	for _, spell := range []func(string) string{asWritten, strings.ToLower} {
		for key, value := range pairs(v.node) {
			if name := spell(key.Value); index[name].key == nil {
				index[name] = pair{key, value}
			}
		}
	}
	v.file.indexes[v.node] = index
	return index
}

func asWritten(key string) string { return key }

// Find calls found for each field, at any depth, whose name matches. It leaves
// out what lies under a fault.
func (v *Value) Find(match func(name string) bool, found func(name string, at *Value)) {
	if v.node == nil || v.file.report.Full() || v.blamed() {
		return
	}
	for key, value := range pairs(v.node) {
		if match(key.Value) {
			found(key.Value, v.child(value, key.Line, key.Value, 0))
		} else if len(resolve(value).Content) > 0 {
			v.child(value, key.Line, key.Value, 0).Find(match, found)
		}
	}
	for i, item := range v.node.Content {
		if v.node.Kind == yaml.SequenceNode && len(resolve(item).Content) > 0 {
			v.Index(i).Find(match, found)
		}
	}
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

var pathStep = regexp.MustCompile(`\[("(?:[^"\\]|\\.)*")\]|\[(\d+)\]|[^.\[]+`)

// At is the value at a path below this one, which is written as [Value.Path] would.
func (v *Value) At(path string) *Value {
	for _, step := range pathStep.FindAllStringSubmatch(path, -1) {
		if key, err := strconv.Unquote(step[1]); err == nil {
			v = v.Field(key)
		} else if i, err := strconv.Atoi(step[2]); err == nil {
			v = v.Index(i)
		} else {
			v = v.Field(step[0])
		}
	}
	return v
}

// Errorf reports a fault at this place, unless it only follows from an earlier
// one: at the same place, or at a misspelt or misshapen one that was to hold it.
func (v *Value) Errorf(format string, args ...any) {
	if !v.file.report.Full() && !v.explained() {
		v.file.report.errors.add(v.fault(format, args))
		v.blame()
	}
}

// Warnf reports something at this place that is ignored.
func (v *Value) Warnf(format string, args ...any) {
	if warnings := &v.file.report.warnings; !warnings.full() {
		warnings.add(v.fault(format, args))
	}
}

// Faulty reports whether a fault has been found at this place or under it.
func (v *Value) Faulty() bool { return v.in(v.file.report.faulty) }

func (v *Value) blamed() bool { return v.in(v.file.report.blamed) }

func (v *Value) in(places map[place]bool) bool { return len(places) > 0 && places[v.place()] }

func (v *Value) place() place { return place{v.Path(), v.line} }

func (v *Value) explained() bool {
	return v.blamed() || !v.Present() && !v.parent.IsMap() && v.parent.explained()
}

func (v *Value) blame() {
	report := v.file.report
	if report.blamed == nil {
		report.blamed, report.faulty = map[place]bool{}, map[place]bool{}
	}
	report.blamed[v.place()] = true
	for ; v != nil; v = v.parent {
		report.faulty[v.place()] = true
	}
}

func (v *Value) fault(format string, args []any) events.Fault {
	at := v
	if v.strayInEnv() {
		at = v.parent
	}
	return events.Fault{Path: at.Path(), Line: v.line, Message: fmt.Sprintf(format, args...)}
}

// strayInEnv reports whether the key may be a part of a variable's value, and so
// a secret, as in {A=b} or {A: b,c}.
func (v *Value) strayInEnv() bool {
	if !strings.Contains(v.key, "=") && (v.node == nil || v.node.Tag != nullTag) {
		return false
	}
	holder := v.parent
	if holder != nil && holder.index > 0 {
		holder = holder.parent
	}
	return holder != nil && strings.EqualFold(holder.key, "env")
}

// pairs yields a map's own keys and values, then those that it merges with <<.
func pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) { yieldPairs(node, yield) }
}

func yieldPairs(node *yaml.Node, yield func(key, value *yaml.Node) bool) bool {
	node = resolve(node)
	if node == nil || node.Kind != yaml.MappingNode {
		return true
	}
	var merged []*yaml.Node
	for i := 0; i < len(node.Content); i += 2 {
		switch key, value := node.Content[i], node.Content[i+1]; {
		case key.Tag == mergeTag:
			merged = append(merged, mergedBy(value)...)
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

// mergedBy lists what the value of a << names.
func mergedBy(value *yaml.Node) []*yaml.Node {
	if value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}
