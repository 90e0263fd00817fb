//go:build e2e

package testbed

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// ExampleDriver is the name of Kubernetes' example DRA driver.
const ExampleDriver = "gpu.example.com"

// StartExampleDriver starts the driver on a real node, which gets the devices gpu-0 and gpu-1.
func (c *Cluster) StartExampleDriver(t testing.TB, node string) {
	t.Helper()
	script("dra-driver.sh", c.dir, node).Run(t)
}

// PreparedDevices returns the text of the CDI files in which a node's driver describes the claims that it has prepared.
func (c *Cluster) PreparedDevices(t testing.TB, node string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(c.dir, node, "cdi", "*.yaml"))
	require.NoError(t, err)
	var all strings.Builder
	for _, file := range files {
		text, err := os.ReadFile(file)
		if !os.IsNotExist(err) { // The driver may have just removed it.
			require.NoError(t, err)
		}
		all.Write(text)
	}
	return all.String()
}
