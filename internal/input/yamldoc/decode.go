package yamldoc

import (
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
	// Partial is for a type that has only some of the fields, so it gives no warning.
	// Kubernetes' own types within it are whole, and are read as by Lenient.
	Partial
)

// Any takes any value, and keeps none of it.
type Any struct{}

// maxIgnored bounds the time spent looking for near misses.
const maxIgnored = 100_000

// Decode fills what into points to, going by json tags, and reports each fault.
// Whatever the file leaves out keeps its value.
func (v *Value) Decode(into any, mode Mode) { v.decode(reflect.ValueOf(into).Elem(), mode) }

func (v *Value) decode(into reflect.Value, mode Mode) {
	switch {
	case v.node == nil || v.file.report.Full() || into.Type() == reflect.TypeFor[Any]():
	case v.node.Tag == nullTag:
		if v.index > 0 {
			v.Errorf("this item is empty; remove it, or quote it if it is text")
		}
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
		v.decodeMap(into, mode)
	default:
		v.decodeStruct(into, mode)
	}
}

func (v *Value) decodeMap(into reflect.Value, mode Mode) {
	into.Set(reflect.MakeMap(into.Type()))
	for _, field := range v.fields(asWritten) {
		item := reflect.New(into.Type().Elem()).Elem()
		// YAML reads {cpu: 0,5} as no CPU, and a key 5 with no value.
		if field.node.Tag == nullTag && (mode == Strict || item.Kind() != reflect.String) {
			field.Errorf("this has no value; give it one, or quote the text before it if that has a comma")
		}
		field.decode(item, mode)
		into.SetMapIndex(reflect.ValueOf(field.key).Convert(into.Type().Key()), item)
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
	// A key that the map itself repeats is a mistake. One that it also merges is
	// not, unless the two are spelt differently and so do not replace each other.
	again := func(key, first *yaml.Node) {
		v.child(key, key.Line, key.Value, 0).Errorf("this is already set on line %d; keep one", first.Line)
	}
	seen := map[string]*yaml.Node{}
	for i := 0; i < len(v.node.Content); i += 2 {
		if key := v.node.Content[i]; seen[key.Value] == nil {
			seen[key.Value] = key
		} else if key.Tag != mergeTag {
			again(key, seen[key.Value])
		}
	}
	clear(seen)
	var fields []*Value
	for key, value := range pairs(v.node) {
		switch first := seen[canonical(key.Value)]; {
		case key.Kind != yaml.ScalarNode:
			v.Errorf("the key on line %d is not plain text; quote it", key.Line)
		case first == nil:
			seen[canonical(key.Value)] = key
			fields = append(fields, v.child(value, key.Line, key.Value, 0))
		case first.Value != key.Value:
			again(key, first)
		}
	}
	return fields
}

func (v *Value) decodeStruct(into reflect.Value, mode Mode) {
	known := structFields(into.Type())
	if mode == Partial && strings.HasPrefix(into.Type().PkgPath(), "k8s.io/") {
		mode = Lenient
	}
	for _, field := range v.fields(strings.ToLower) {
		if v.file.report.Full() {
			return
		}
		if f, ok := known.byLower[strings.ToLower(field.key)]; ok && (mode != Strict || f.name == field.key) {
			field.decode(into.FieldByIndex(f.index), mode)
			continue
		}
		switch closest := Closest(field.key, known.names); {
		case closest != "":
			field.Errorf("unknown field; did you mean %q?", closest)
			if meant := v.Field(closest); !meant.Present() {
				meant.blame()
			}
		case mode == Partial:
		case mode == Lenient && v.file.ignored >= maxIgnored:
			field.Errorf("the file has more than the limit of %d unknown fields; remove them", maxIgnored)
		case mode == Lenient:
			v.file.ignored++
			field.Warnf("unknown field, which is ignored")
		default:
			field.Errorf("unknown field; the fields here are %s", strings.Join(known.names, ", "))
		}
	}
}

type structField struct {
	name  string
	index []int
}

type structInfo struct {
	byLower map[string]structField
	names   []string
}

var structCache sync.Map // reflect.Type -> structInfo

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

func structFields(t reflect.Type) structInfo {
	cached, _ := structCache.Load(t)
	info, ok := cached.(structInfo)
	if ok {
		return info
	}
	info.byLower = map[string]structField{}
	for _, f := range reflect.VisibleFields(t) {
		// An embedded struct that has a name, as a Pod's metadata does, keeps its fields under it.
		nested := len(f.Index) > 1 && jsonName(t.Field(f.Index[0])) != ""
		if name := jsonName(f); name != "" && name != "-" && !nested {
			info.byLower[strings.ToLower(name)], info.names = structField{name, f.Index}, append(info.names, name)
		}
	}
	slices.Sort(info.names)
	structCache.Store(t, info)
	return info
}
