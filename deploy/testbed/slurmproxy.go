//go:build e2e

package testbed

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

const tokenHeader = "X-Slurm-User-Token"

// SlurmProxy stands between Muster and slurmrestd, to count its calls and to spoil some.
type SlurmProxy struct {
	URL string
	// AfterSubmit, if set, is called once, when Slurm has taken a job. Muster never gets that reply.
	AfterSubmit atomic.Pointer[func()]

	mu     sync.Mutex
	calls  []string
	tokens map[string]string
}

// Proxy starts one.
func (s *Slurm) Proxy(t testing.TB) *SlurmProxy {
	t.Helper()
	target, err := url.Parse(s.URL)
	require.NoError(t, err)
	p, transport := &SlurmProxy{tokens: map[string]string{}}, &http.Transport{}
	server := httptest.NewServer(&httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0), ModifyResponse: p.reply,
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(target); p.request(r.Out) },
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	t.Cleanup(func() { server.Close(); transport.CloseIdleConnections() })
	p.URL = server.URL
	return p
}

func (p *SlurmProxy) request(r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, r.Method+" "+r.URL.Path)
	if token, ok := p.tokens[r.Header.Get(tokenHeader)]; ok {
		r.Header.Set(tokenHeader, token)
	}
}

func (p *SlurmProxy) reply(response *http.Response) error {
	if path.Base(response.Request.URL.Path) == "submit" && response.StatusCode == http.StatusOK {
		if then := p.AfterSubmit.Swap(nil); then != nil {
			(*then)()
			return http.ErrAbortHandler
		}
	}
	return nil
}

// Calls are all so far, in order, each as "METHOD PATH".
func (p *SlurmProxy) Calls() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.calls)
}

// SwapToken shows Slurm another token in the place of one, which can so be made to expire at a chosen moment.
func (p *SlurmProxy) SwapToken(sent, shown string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tokens[sent] = shown
}
