//go:build e2e

package testbed

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Prometheus serves the samples of an OpenMetrics text on loopback, until stop or the test's end.
func Prometheus(t testing.TB, openMetrics string, flags ...string) (url string, stop func()) {
	t.Helper()
	dir := t.TempDir()
	samples, data, config := filepath.Join(dir, "samples"), filepath.Join(dir, "data"), filepath.Join(dir, "prometheus.yaml")
	require.NoError(t, os.WriteFile(samples, []byte(openMetrics+"# EOF\n"), 0o600))
	require.NoError(t, os.WriteFile(config, nil, 0o600))
	// It reads the whole file again for each block.
	script("promtool.sh", "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=2000h", samples, data).Run(t)

	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	args := script("prometheus.sh", append([]string{
		"--config.file=" + config, "--storage.tsdb.path=" + data, "--storage.tsdb.retention.time=1y",
		"--web.listen-address=" + free.Addr().String(), "--log.level=error",
	}, flags...)...).Args
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr, cmd.SysProcAttr = t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		require.NoError(t, cmd.Process.Kill())
		assert.EqualError(t, cmd.Wait(), "signal: killed", "Prometheus ended by itself")
	})
	t.Cleanup(stop)

	url = "http://" + free.Addr().String()
	Eventually(t, func(c assert.TestingT) {
		if response, err := http.Get(url + "/-/ready"); assert.NoError(c, err) {
			assert.NoError(c, response.Body.Close())
			assert.Equal(c, http.StatusOK, response.StatusCode)
		}
	})
	return url, stop
}
