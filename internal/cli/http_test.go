package cli_test

import (
	"bufio"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

func (h *host) httpStatus(method, url string) int {
	r, err := http.NewRequestWithContext(h.Context(), method, url, nil)
	require.NoError(h, err)
	response, err := http.DefaultClient.Do(r)
	require.NoError(h, err)
	require.NoError(h, response.Body.Close())
	return response.StatusCode
}

func TestDevServesHTTP(t *testing.T) {
	h := newHost(t)
	// run returns the NATS token, the full token and the read token.
	run := func() []string {
		dev := h.command("dev", "--data", "data", "--port", "0")
		out, err := dev.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, dev.Start())
		var link []string
		for lines := bufio.NewScanner(out); link == nil && lines.Scan(); {
			link = regexp.MustCompile(`http://(127\.0\.0\.1:\d+)/#token=(\w+)$`).FindStringSubmatch(lines.Text())
		}
		require.NotNil(t, link)
		env := h.lines("data/env")
		natsURL, err := url.Parse(strings.TrimPrefix(env[0], "NATS_URL="))
		require.NoError(t, err)
		full, err := url.Parse(strings.TrimPrefix(env[1], "MUSTER_HTTP="))
		require.NoError(t, err)
		read, cancel := "http://"+link[2]+"@"+link[1], "/api/v1/gangs/g/cancel?queue=q"

		assert.Equal(t, http.StatusOK, h.httpStatus("GET", read+"/api/v1/gangs"))
		assert.Equal(t, http.StatusForbidden, h.httpStatus("POST", read+cancel))
		assert.Equal(t, http.StatusNotFound, h.httpStatus("POST", full.String()+cancel))
		assert.Equal(t, http.StatusUnauthorized, h.httpStatus("GET", "http://"+natsURL.User.Username()+"@"+link[1]+"/api/v1/gangs"))

		stream, err := http.Get(read + "/api/v1/events")
		require.NoError(t, err)
		require.NoError(t, dev.Process.Signal(os.Interrupt))
		require.NoError(t, dev.Wait(), "with a stream open")
		require.NoError(t, stream.Body.Close())
		return []string{natsURL.User.Username(), full.User.Username(), link[2]}
	}
	first := run()
	assert.Equal(t, first, run(), "the tokens outlast a restart")
}

func TestServeNeedsATokenForHTTP(t *testing.T) {
	h := newHost(t)
	h.url = testkit.Server(t, t.TempDir(), -1).ClientURL()
	h.write("muster.yaml", "storage: 1Gi\nclusters: [{name: sim, simulated: {nodes: [{name: a, resources: {cpu: 1}}]}}]")
	// serve returns what the process says until it is serving or has ended.
	serve := func(token string, args ...string) (output string) {
		cmd := h.command(append([]string{"serve", "--config", "muster.yaml"}, args...)...)
		cmd.Env, cmd.Stderr = append(cmd.Env, "MUSTER_HTTP_TOKEN=", "MUSTER_HTTP_READ_TOKEN="+token), nil
		out, err := cmd.StderrPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		for lines := bufio.NewScanner(out); !strings.Contains(output, "msg=serving") && lines.Scan(); {
			output += lines.Text() + "\n"
		}
		return output
	}
	assert.Contains(t, serve("", "gateway", "--http-addr", "127.0.0.1:0"), "never served without a token")
	assert.Contains(t, serve("", "gateway", "--http-host", "muster"), "never served without a token")
	assert.Contains(t, serve("secret", "validate", "--http-addr", "127.0.0.1:0"), "for the gateway service")
	assert.Contains(t, serve("", "gateway"), "to serve them, set MUSTER_HTTP_TOKEN")

	output := serve("secret\n", "gateway", "--http-addr", "127.0.0.1:0")
	assert.NotContains(t, output, "secret")
	addr := regexp.MustCompile(`url=http://(\S+)`).FindStringSubmatch(output)
	require.NotNil(t, addr, output)
	assert.Equal(t, http.StatusOK, h.httpStatus("GET", "http://secret@"+addr[1]+"/api/v1/gangs"))
	assert.Equal(t, http.StatusUnauthorized, h.httpStatus("GET", "http://"+addr[1]+"/api/v1/gangs"))
}
