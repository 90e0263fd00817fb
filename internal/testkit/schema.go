package testkit

import (
	"bytes"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
)

// Checker checks documents against one JSON Schema.
type Checker struct{ schema *jsonschema.Schema }

// Schema compiles the JSON Schema in a file.
func Schema(t testing.TB, path string) Checker {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	schema, err := compiler.Compile(path)
	require.NoError(t, err)
	return Checker{schema}
}

// Check returns an error that says how a JSON document violates the schema, or nil.
func (c Checker) Check(document []byte) error {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
	if err != nil {
		return err
	}
	return c.schema.Validate(value)
}
