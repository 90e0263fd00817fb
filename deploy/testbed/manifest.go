//go:build e2e

package testbed

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Manifest joins texts and objects into one YAML stream.
func Manifest(t testing.TB, manifests ...any) string {
	t.Helper()
	var stream strings.Builder
	for _, manifest := range manifests {
		text, ok := manifest.(string)
		if !ok {
			text = JSON(t, manifest)
		}
		stream.WriteString("---\n" + text + "\n")
	}
	return stream.String()
}

// JSON encodes a value. The result is also valid YAML.
func JSON(t testing.TB, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

// Decode decodes JSON, such as a command's output.
func Decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}
