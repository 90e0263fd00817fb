//go:build e2e

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/loadtest/experiment"
	"github.com/muster-scheduler/muster/loadtest/faults"
	"github.com/muster-scheduler/muster/loadtest/history"
)

func TestEveryKindOfFault(t *testing.T) {
	audit := runEveryKindOfFault(t, history.Simulated, "--gangs", "500", "--outstanding", "100")
	assert.GreaterOrEqual(t, audit.Load.Gangs, 500)
	require.NoError(t, audit.Check.Require("preemptions", "claims", "duplicates",
		"simulated members that spanned a whole fault", "real processes that spanned a whole fault"))
}

func TestFaultsOnKubernetes(t *testing.T) {
	audit := runEveryKindOfFault(t, history.Kubernetes)
	require.NoError(t, audit.Check.Require("preemptions", "Jobs", "Services removed", "Pods that spanned a restart of kube-apiserver"))
}

func TestFaultsOnSlurm(t *testing.T) {
	audit := runEveryKindOfFault(t, history.Slurm)
	require.NoError(t, audit.Check.Require("Jobs", "Pods in Slurm jobs", "Pods that spanned a restart of slurmctld"))
}

// runEveryKindOfFault builds the loadtest binary, because the test environment runs that binary as its NATS servers.
// A run that fails keeps its folder.
func runEveryKindOfFault(t *testing.T, platform history.Platform, flags ...string) experiment.Audit {
	program := filepath.Join(t.TempDir(), "loadtest")
	built, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", program, ".").CombinedOutput()
	require.NoError(t, err, "%s", built)

	run := exec.CommandContext(t.Context(), program, append([]string{"faults", "--on", string(platform), "--dir", runsDir(), "-o", "json"}, flags...)...)
	run.Stderr = os.Stderr
	out, err := run.Output()
	require.NoError(t, err, "%s", out)

	var summary struct {
		FaultsByKind map[string]int `json:"faultsByKind"`
		experiment.Audit
	}
	require.NoError(t, json.Unmarshal(out, &summary))
	summary.Print(t.Output())
	for _, kind := range faults.Kinds(platform) {
		assert.Equal(t, 1, summary.FaultsByKind[kind], kind)
	}
	require.Len(t, summary.Check.Invariants, 8)
	require.NoError(t, summary.Check.Require("members", "bookings that filled a node", "stories", "members that were stopped"))
	for _, invariant := range summary.Check.Invariants {
		assert.Empty(t, invariant.Violations, invariant.Name)
	}
	return summary.Audit
}

// runsDir is in memory if there is room, since three servers that sync to one disk are slow. No fault can tell the difference.
func runsDir() string {
	const memory, needed = "/dev/shm", 8 << 30
	var stats syscall.Statfs_t
	err := syscall.Statfs(memory, &stats)
	if err != nil || stats.Bavail*uint64(stats.Bsize) < needed {
		return os.TempDir()
	}
	return memory
}
