//go:build e2e

package testbed

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

const tokenHeader = "X-Slurm-User-Token"

// SlurmProxy stands between Muster and slurmrestd, so that a test can count Muster's calls and make some fail.
type SlurmProxy struct {
	URL string
	// AfterSubmit, if set, is called once, when Slurm has accepted a job. The reply to that submission is then dropped.
	AfterSubmit atomic.Pointer[func()]

	mu    sync.Mutex
	calls []string
	// replacements maps a token that Muster sends to the token that Slurm gets.
	replacements map[string]string
}

// Proxy starts a proxy that runs until the test ends.
func (s *Slurm) Proxy(t testing.TB) *SlurmProxy {
	t.Helper()
	target, err := url.Parse(s.URL)
	require.NoError(t, err)
	proxy := &SlurmProxy{replacements: map[string]string{}}
	transport := &http.Transport{}
	server := httptest.NewServer(newReverseProxy(target, transport, proxy.editRequest, proxy.handleResponse))
	t.Cleanup(func() {
		server.Close()
		transport.CloseIdleConnections()
	})
	proxy.URL = server.URL
	return proxy
}

func (p *SlurmProxy) editRequest(request *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, request.Method+" "+request.URL.Path)
	if replacement, found := p.replacements[request.Header.Get(tokenHeader)]; found {
		request.Header.Set(tokenHeader, replacement)
	}
}

func (p *SlurmProxy) handleResponse(response *http.Response) error {
	jobAccepted := path.Base(response.Request.URL.Path) == "submit" && response.StatusCode == http.StatusOK
	if !jobAccepted {
		return nil
	}
	afterSubmit := p.AfterSubmit.Swap(nil)
	if afterSubmit == nil {
		return nil
	}
	(*afterSubmit)()
	return http.ErrAbortHandler
}

// Calls returns all calls so far, in order, each as "METHOD PATH".
func (p *SlurmProxy) Calls() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.calls)
}

// ReplaceToken passes Slurm the replacement whenever Muster sends the original. With an expired
// replacement, a test can make Muster's token expire at a chosen moment.
func (p *SlurmProxy) ReplaceToken(original, replacement string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replacements[original] = replacement
}
