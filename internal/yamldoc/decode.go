package yamldoc

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// Mode says what to do with a field that the Go type does not have.
type Mode int

const (
	// Strict makes it an error.
	Strict Mode = iota
	// Lenient ignores case, as Armada does, and makes it a warning. A near miss
	// of a real field is still an error, or its content would be lost unseen.
	Lenient
)

// Decode fills what into points to, going by json tags, and reports each fault.
// Whatever the file leaves out keeps its value.
func (v *Value) Decode(into any, mode Mode) { v.decode(reflect.ValueOf(into).Elem(), mode) }

func (v *Value) decode(into reflect.Value, mode Mode) {
	if v.node == nil || v.node.Tag == nullTag {
		if v.index > 0 {
			v.Errorf("this item is empty; remove it, or quote it if it is text")
		}
		return
	}
	switch {
	case into.Kind() == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		v.decode(into.Elem(), mode)
	case isScalar(into):
		if v.expect(yaml.ScalarNode) {
			v.decodeScalar(into)
		}
	case into.Kind() == reflect.Slice:
		if v.expect(yaml.SequenceNode) {
			into.Set(reflect.MakeSlice(into.Type(), len(v.node.Content), len(v.node.Content)))
			for i := range v.node.Content {
				v.Index(i).decode(into.Index(i), mode)
			}
		}
	case !v.expect(yaml.MappingNode):
	case into.Kind() == reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		for _, field := range v.fields(func(key string) string { return key }) {
			item := reflect.New(into.Type().Elem()).Elem()
			field.decode(item, mode)
			into.SetMapIndex(reflect.ValueOf(field.key).Convert(into.Type().Key()), item)
		}
	default:
		v.decodeStruct(into, mode)
	}
}

var kindNames = map[yaml.Kind]string{
	yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "a map of fields",
}

func (v *Value) expect(kind yaml.Kind) bool {
	if v.node.Kind != kind {
		v.Errorf("expected %s, but found %s", kindNames[kind], kindNames[v.node.Kind])
	}
	return v.node.Kind == kind
}

// fields lists a map's values, once for each key as canonical spells it.
func (v *Value) fields(canonical func(string) string) []*Value {
	// A key that the map itself repeats is a mistake; one that it also merges is not.
	own := map[string]int{}
	for i := 0; i < len(v.node.Content); i += 2 {
		key := v.node.Content[i]
		if first, again := own[canonical(key.Value)]; again && key.Tag != "!!merge" {
			v.child(nil, key.Line, key.Value, 0).Errorf("this is already set on line %d; keep one", first)
		}
		own[canonical(key.Value)] = key.Line
	}
	var fields []*Value
	seen := map[string]bool{}
	for key, value := range pairs(v.node) {
		if key.Kind != yaml.ScalarNode {
			v.Errorf("the key on line %d is not plain text; quote it", key.Line)
		} else if !seen[canonical(key.Value)] {
			seen[canonical(key.Value)] = true
			fields = append(fields, v.child(value, key.Line, key.Value, 0))
		}
	}
	return fields
}

func (v *Value) decodeStruct(into reflect.Value, mode Mode) {
	known := structFields(into.Type())
	for _, field := range v.fields(strings.ToLower) {
		if f, ok := known[strings.ToLower(field.key)]; ok && (mode == Lenient || f.name == field.key) {
			field.decode(into.FieldByIndex(f.index), mode)
			continue
		}
		var names []string
		for _, key := range slices.Sorted(maps.Keys(known)) {
			names = append(names, known[key].name)
		}
		switch closest := Closest(field.key, names); {
		case closest != "":
			field.Errorf("unknown field; did you mean %q?", closest)
		case mode == Lenient:
			field.Warnf("unknown field, which is ignored")
		default:
			field.Errorf("unknown field; the fields here are %s", strings.Join(names, ", "))
		}
	}
}

type structField struct {
	name  string
	index []int
}

var structCache sync.Map // reflect.Type -> map[string]structField, by name in lower case

func structFields(t reflect.Type) map[string]structField {
	cached, _ := structCache.Load(t)
	fields, ok := cached.(map[string]structField)
	if ok {
		return fields
	}
	fields = map[string]structField{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[strings.ToLower(name)] = structField{name, f.Index}
		}
	}
	structCache.Store(t, fields)
	return fields
}
