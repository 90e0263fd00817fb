package local

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChildrenAreFoundOnAKernelThatDoesNotListThem(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() })
	assert.Contains(t, searchForChildren(os.Getpid()), child.Process.Pid)
	assert.Empty(t, searchForChildren(child.Process.Pid))
}
