package yamldoc

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster-scheduler/muster/events"
)

// Value is a place in a document, whether or not the document has anything there.
// An absent value still has a path, and takes its line from its parent, so a fault
// can be reported at it.
type Value struct {
	// node is nil if the value is absent. It is never an alias.
	node   *yaml.Node
	line   int
	parent *Value
	// key is the name of a map's field.
	key string
	// isItem is true for an item of a list, and index is then its position, from 0.
	isItem bool
	index  int
	file   *fileState
}

// fileState is what the values of one file share.
type fileState struct {
	report *Report
	// fieldIndexes caches [Value.fieldIndex] for each map.
	fieldIndexes map[*yaml.Node]map[string]mapEntry
	// ignoredFields counts the unknown fields that have been ignored.
	ignoredFields int
}

type mapEntry struct{ key, value *yaml.Node }

// Present reports whether the file has anything at this place.
func (v *Value) Present() bool { return v.node != nil }

// IsMap reports whether the value has fields.
func (v *Value) IsMap() bool { return v.node != nil && v.node.Kind == yaml.MappingNode }

func (v *Value) isList() bool { return v.node != nil && v.node.Kind == yaml.SequenceNode }

func (v *Value) isNull() bool { return v.node != nil && v.node.Tag == nullTag }

// IsNumberOrBool reports whether the value is an unquoted number or boolean, which a stricter reader would refuse as text.
func (v *Value) IsNumberOrBool() bool {
	return v.node != nil && slices.Contains([]string{"!!int", "!!float", "!!bool"}, v.node.ShortTag())
}

// Text returns a scalar as it is written. It returns "" for a value that is absent, null, a list or a map.
func (v *Value) Text() string {
	if !v.Present() || v.isNull() {
		return ""
	}
	return v.node.Value
}

// Line returns the value's line, counted from 1.
func (v *Value) Line() int { return v.line }

// Field returns the value at a path of field names. A field whose name is in the
// wrong case is found only if the map has no field with the exact name.
func (v *Value) Field(path ...string) *Value {
	for _, name := range path {
		v = v.field(name)
	}
	return v
}

func (v *Value) field(name string) *Value {
	index := v.fieldIndex()
	entry, found := index[name]
	if !found && len(index) > 0 {
		entry, found = index[strings.ToLower(name)]
	}
	if !found {
		return &Value{line: v.line, parent: v, key: name, file: v.file}
	}
	return v.newField(entry.key, entry.value)
}

func (v *Value) newField(key, value *yaml.Node) *Value {
	return &Value{node: resolveAlias(value), line: key.Line, parent: v, key: key.Value, file: v.file}
}

// fieldIndex has a map's entries under their keys as written, and also in lower case.
// It is built once for each map, since otherwise visiting every field would take quadratic time.
func (v *Value) fieldIndex() map[string]mapEntry {
	if !v.IsMap() {
		return nil
	}
	if index, cached := v.file.fieldIndexes[v.node]; cached {
		return index
	}
	index := map[string]mapEntry{}
	for _, normalize := range []func(string) string{asWritten, strings.ToLower} {
		for key, value := range allEntries(v.node) {
			name := normalize(key.Value)
			if _, taken := index[name]; !taken {
				index[name] = mapEntry{key, value}
			}
		}
	}
	v.file.fieldIndexes[v.node] = index
	return index
}

func asWritten(key string) string { return key }

// Index returns item i of a list, counted from 0.
func (v *Value) Index(i int) *Value {
	item := &Value{line: v.line, parent: v, isItem: true, index: i, file: v.file}
	if v.isList() && i < len(v.node.Content) {
		item.node = resolveAlias(v.node.Content[i])
		item.line = v.node.Content[i].Line
	}
	return item
}

// Find calls found for each field, at any depth, whose name matches. It does not
// search under a matching field, or under a place at which a fault was reported.
func (v *Value) Find(match func(name string) bool, found func(name string, at *Value)) {
	if !v.Present() || v.file.report.Full() || v.hasOwnFault() {
		return
	}
	for key, value := range allEntries(v.node) {
		if match(key.Value) {
			found(key.Value, v.newField(key, value))
		} else if hasChildren(value) {
			v.newField(key, value).Find(match, found)
		}
	}
	if !v.isList() {
		return
	}
	for i, item := range v.node.Content {
		if hasChildren(item) {
			v.Index(i).Find(match, found)
		}
	}
}

func hasChildren(node *yaml.Node) bool { return len(resolveAlias(node).Content) > 0 }

// Path returns the value's path in its document, such as jobs[1].annotations["muster.dev/pool"].
func (v *Value) Path() string {
	switch {
	case v.parent == nil:
		return ""
	case v.isItem:
		return v.parent.Path() + "[" + strconv.Itoa(v.index) + "]"
	case !events.ValidName(v.key):
		return v.parent.Path() + "[" + strconv.Quote(v.key) + "]"
	case v.parent.parent == nil:
		return v.key
	}
	return v.parent.Path() + "." + v.key
}

// pathStep matches one step of a path: ["a quoted key"] as group 1, [an index] as group 2, or a plain key.
var pathStep = regexp.MustCompile(`\[("(?:[^"\\]|\\.)*")\]|\[(\d+)\]|[^.\[]+`)

// At returns the value at a path below this value. The path has the form that [Value.Path] returns.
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
