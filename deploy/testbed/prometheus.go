//go:build e2e

package testbed

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Prometheus starts a real Prometheus on loopback that holds the samples of an OpenMetrics text.
// It runs until stop is called or the test ends.
func Prometheus(t testing.TB, openMetrics string, flags ...string) (url string, stop func()) {
	t.Helper()
	dir := t.TempDir()
	samplesPath := filepath.Join(dir, "samples")
	dataDir := filepath.Join(dir, "data")
	configPath := filepath.Join(dir, "prometheus.yaml")
	require.NoError(t, os.WriteFile(samplesPath, []byte(openMetrics+"# EOF\n"), 0o600))
	require.NoError(t, os.WriteFile(configPath, nil, 0o600))
	// promtool reads the whole file again for each block, so the blocks are made as long as possible.
	script("promtool.sh", "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=2000h", samplesPath, dataDir).Run(t)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	freeAddr := listener.Addr().String()
	args := script("prometheus.sh", append([]string{
		"--config.file=" + configPath, "--storage.tsdb.path=" + dataDir, "--storage.tsdb.retention.time=1y",
		"--web.listen-address=" + freeAddr, "--log.level=error",
	}, flags...)...).Args
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = t.Output()
	stop = startDaemon(t, "Prometheus", cmd)
	t.Cleanup(stop)

	url = "http://" + freeAddr
	Eventually(t, func(c assert.TestingT) {
		response, err := http.Get(url + "/-/ready")
		if assert.NoError(c, err) {
			assert.NoError(c, response.Body.Close())
			assert.Equal(c, http.StatusOK, response.StatusCode)
		}
	})
	return url, stop
}
