package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestCurrent(t *testing.T) {
	t.Chdir("..")
	documents, err := generate()
	require.NoError(t, err)
	names, err := filepath.Glob("*.json")
	require.NoError(t, err)
	require.Len(t, names, len(documents))
	for name, want := range documents {
		got, err := os.ReadFile(name)
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got), "run: go generate ./schemas")
	}
}

func TestAsyncAPIFollowsItsSpec(t *testing.T) {
	spec := testkit.Schema(t, testkit.SharedData(t, "specs/asyncapi-3.0.0.json"))
	document, err := os.ReadFile("../asyncapi.json")
	require.NoError(t, err)
	require.NoError(t, spec.Check(document))
	require.Error(t, spec.Check([]byte(`{"asyncapi": "3.0.0"}`)))
}
