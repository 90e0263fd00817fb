//go:build e2e

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/loadtest/experiment"
	"github.com/muster-scheduler/muster/loadtest/faults"
)

// The test builds the loadtest binary, because the test environment runs that binary as its NATS servers.
// A run that fails keeps its folder.
func TestEveryKindOfFault(t *testing.T) {
	program := filepath.Join(t.TempDir(), "loadtest")
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, ".").CombinedOutput()
	require.NoError(t, err, "%s", built)

	run := exec.CommandContext(t.Context(), program, "faults", "--gangs", "500", "--outstanding", "100", "-o", "json")
	run.Stderr = os.Stderr
	out, err := run.Output()
	require.NoError(t, err, "%s", out)

	var summary struct {
		FaultsByKind map[string]int `json:"faultsByKind"`
		experiment.Audit
	}
	require.NoError(t, json.Unmarshal(out, &summary))
	assert.GreaterOrEqual(t, summary.Load.Gangs, 500)
	for _, kind := range faults.Kinds() {
		assert.Equal(t, 1, summary.FaultsByKind[kind], kind)
	}
	require.Len(t, summary.Check.Invariants, 8)
	require.NoError(t, summary.Check.Require("members", "bookings that filled a node", "preemptions", "claims", "duplicates", "stories",
		"members that were stopped", "simulated members that spanned a whole fault", "real processes that spanned a whole fault"))
	for _, invariant := range summary.Check.Invariants {
		assert.Empty(t, invariant.Violations, invariant.Name)
	}
}
