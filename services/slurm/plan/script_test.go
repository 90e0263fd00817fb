package plan

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// runScript runs the placeholder's script with a shell script in place of srun. The time is the number of lines in the file clock.
func runScript(t *testing.T, srun string) (tries int, err error) {
	dir := t.TempDir()
	for name, text := range map[string]string{"srun": "echo >>tries\n" + srun, "date": "touch clock; wc -l <clock", "sleep": ""} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+text+"\n"), 0o700))
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + dir + ":/usr/bin:/bin"}
	err = cmd.Run()
	log, readErr := os.ReadFile(filepath.Join(dir, "tries"))
	require.NoError(t, readErr)
	return strings.Count(string(log), "\n"), err
}

func TestTheScriptOutlastsAnOutageOfSlurmctld(t *testing.T) {
	tries, err := runScript(t, `seq 10 >>clock; [ $(wc -l <tries) -lt 6 ] || kill -USR1 $PPID; exit 1`)
	require.NoError(t, err)
	assert.Equal(t, 6, tries)
}

func TestTheScriptFailsIfItsStepIsRefused(t *testing.T) {
	tries, err := runScript(t, "exit 1")
	require.Error(t, err)
	assert.Equal(t, 3, tries)
}

func TestTheScriptStartsNoStepOnceItsJobIsEnding(t *testing.T) {
	tries, _ := runScript(t, "seq 10 >>clock; kill -TERM $PPID")
	assert.Equal(t, 1, tries)
}
