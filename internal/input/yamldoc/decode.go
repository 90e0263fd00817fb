package yamldoc

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// Mode says what to do with a field that the Go type does not have.
type Mode int

const (
	// Strict makes an unknown field an error.
	Strict Mode = iota
	// Lenient ignores the case of names, as Armada does, and makes an unknown field a warning.
	// A misspelling of a known field is still an error, since its content would be lost unnoticed.
	Lenient
	// Partial is for a Go type that has only some of the fields, so an unknown field gives no
	// warning. Kubernetes' own types within that type are complete, and are read as Lenient.
	Partial
)

// Any accepts any value, and keeps nothing.
type Any struct{}

// maxIgnored limits a file's unknown fields, and so the time spent on checking them for misspellings.
const maxIgnored = 100_000

// Decode fills the variable that into points to, using its json tags, and reports
// each fault. A field that the file leaves out keeps its value.
func (v *Value) Decode(into any, mode Mode) { v.decode(reflect.ValueOf(into).Elem(), mode) }

func (v *Value) decode(into reflect.Value, mode Mode) {
	if !v.Present() || v.file.report.Full() || into.Type() == reflect.TypeFor[Any]() {
		return
	}
	if v.isNull() {
		if v.isItem {
			v.Errorf("this item is empty; remove it, or quote it if it is text")
		}
		return
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		v.decode(into.Elem(), mode)
		return
	}

	expected := nodeKindFor(into)
	switch {
	case v.node.Kind != expected:
		v.Errorf("expected %s, but found %s", nodeKindNames[expected], nodeKindNames[v.node.Kind])
	case expected == yaml.ScalarNode:
		v.decodeScalar(into)
	case expected == yaml.SequenceNode:
		v.decodeSlice(into, mode)
	case into.Kind() == reflect.Map:
		v.decodeMap(into, mode)
	default:
		v.decodeStruct(into, mode)
	}
}

var nodeKindNames = map[yaml.Kind]string{
	yaml.ScalarNode:   "a single value",
	yaml.SequenceNode: "a list",
	yaml.MappingNode:  "a map of fields",
}

// nodeKindFor returns the kind of node from which a Go value is decoded.
func nodeKindFor(into reflect.Value) yaml.Kind {
	if _, ok := reflect.TypeAssert[json.Unmarshaler](into.Addr()); ok {
		return yaml.ScalarNode // Such a type, like a quantity, parses its own text.
	}
	switch into.Kind() {
	case reflect.Slice:
		return yaml.SequenceNode
	case reflect.Map, reflect.Struct:
		return yaml.MappingNode
	default:
		return yaml.ScalarNode
	}
}

func (v *Value) decodeSlice(into reflect.Value, mode Mode) {
	length := len(v.node.Content)
	into.Set(reflect.MakeSlice(into.Type(), length, length))
	for i := range length {
		v.Index(i).decode(into.Index(i), mode)
	}
}

func (v *Value) decodeMap(into reflect.Value, mode Mode) {
	into.Set(reflect.MakeMap(into.Type()))
	for _, field := range v.distinctFields(asWritten) {
		element := reflect.New(into.Type().Elem()).Elem()
		// A key with no value is often a mistake: YAML reads {cpu: 0,5} as cpu: 0 and a key 5.
		mayBeEmpty := mode != Strict && element.Kind() == reflect.String
		if field.isNull() && !mayBeEmpty {
			field.Errorf("this has no value; give it one, or quote the text before it if that has a comma")
		}
		field.decode(element, mode)
		into.SetMapIndex(reflect.ValueOf(field.key).Convert(into.Type().Key()), element)
	}
}

func (v *Value) decodeStruct(into reflect.Value, mode Mode) {
	known := fieldsOf(into.Type())
	if mode == Partial && strings.HasPrefix(into.Type().PkgPath(), "k8s.io/") {
		mode = Lenient
	}
	for _, field := range v.distinctFields(strings.ToLower) {
		if v.file.report.Full() {
			return
		}
		target, found := known.byLowerName[strings.ToLower(field.key)]
		caseAccepted := mode != Strict || target.name == field.key
		if found && caseAccepted {
			field.decode(into.FieldByIndex(target.index), mode)
		} else {
			field.reportUnknownField(known.names, mode)
		}
	}
}

func (v *Value) reportUnknownField(knownNames []string, mode Mode) {
	if closest := Closest(v.key, knownNames); closest != "" {
		v.Errorf("unknown field; did you mean %q?", closest)
		// The misspelling explains why the intended field is missing, so that is no second error.
		if intended := v.parent.Field(closest); !intended.Present() {
			intended.markFaulty()
		}
		return
	}
	switch {
	case mode == Strict:
		v.Errorf("unknown field; the fields here are %s", strings.Join(knownNames, ", "))
	case mode == Lenient && v.file.ignoredFields >= maxIgnored:
		v.Errorf("the file has more than the limit of %d unknown fields; remove them", maxIgnored)
	case mode == Lenient:
		v.file.ignoredFields++
		v.Warnf("unknown field, which is ignored")
	}
}

// distinctFields returns one field of a map for each normalized key, and reports keys that are set twice.
//
// A key that the map both sets and merges with << is no mistake, since the map's own value
// replaces the merged value. It is a mistake if the two keys are spelt differently, as in
// "labels" and "Labels", since YAML then keeps both.
func (v *Value) distinctFields(normalize func(string) string) []*Value {
	v.checkOwnKeysAreUnique()
	var fields []*Value
	firstKeys := map[string]*yaml.Node{}
	for key, value := range allEntries(v.node) {
		name := normalize(key.Value)
		first := firstKeys[name]
		switch {
		case key.Kind != yaml.ScalarNode:
			v.Errorf("the key on line %d is not plain text; quote it", key.Line)
		case first == nil:
			firstKeys[name] = key
			fields = append(fields, v.newField(key, value))
		case first.Value != key.Value:
			v.reportRepeatedKey(key, first)
		}
	}
	return fields
}

func (v *Value) checkOwnKeysAreUnique() {
	firstKeys := map[string]*yaml.Node{}
	for key := range ownEntries(v.node) {
		first := firstKeys[key.Value]
		if first == nil {
			firstKeys[key.Value] = key
		} else if key.Tag != mergeTag {
			v.reportRepeatedKey(key, first)
		}
	}
}

func (v *Value) reportRepeatedKey(key, first *yaml.Node) {
	v.newField(key, key).Errorf("this is already set on line %d; keep one", first.Line)
}

// structFields describes the fields of a struct type that a file may set.
type structFields struct {
	byLowerName map[string]structField
	// names is sorted.
	names []string
}

type structField struct {
	name string
	// index is the argument for [reflect.Value.FieldByIndex].
	index []int
}

// structFieldsCache maps a reflect.Type to its structFields.
var structFieldsCache sync.Map

func fieldsOf(t reflect.Type) structFields {
	cached, _ := structFieldsCache.Load(t)
	if fields, ok := cached.(structFields); ok {
		return fields
	}
	fields := structFields{byLowerName: map[string]structField{}}
	for _, f := range reflect.VisibleFields(t) {
		name := jsonName(f)
		// An embedded struct that has a JSON name, such as a Pod's metadata, keeps its fields under that name.
		nested := len(f.Index) > 1 && jsonName(t.Field(f.Index[0])) != ""
		if name == "" || name == "-" || nested {
			continue
		}
		fields.byLowerName[strings.ToLower(name)] = structField{name, f.Index}
		fields.names = append(fields.names, name)
	}
	slices.Sort(fields.names)
	structFieldsCache.Store(t, fields)
	return fields
}

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}
