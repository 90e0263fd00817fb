//go:build e2e

package testbed

import (
	"encoding/pem"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Proxy stands between Muster and the API server, to see its calls and to fail
// them at a chosen moment. It adds no credential.
type Proxy struct {
	// Kubeconfig is Cluster.Account by way of the proxy.
	Kubeconfig string

	server   *httptest.Server
	cut      atomic.Bool
	groups   atomic.Bool
	bindings atomic.Int64 // how many more may pass
	released chan struct{}

	mu     sync.Mutex
	writes []string
}

// Proxy starts one. With a label selector, it shows only the nodes and Pods that
// match, which makes a part of the cluster look like a cluster of its own.
func (c *Cluster) Proxy(t testing.TB, selector string) *Proxy {
	t.Helper()
	target, err := url.Parse(c.config.Host)
	require.NoError(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.config))
	require.NoError(t, err)

	p := &Proxy{released: make(chan struct{})}
	p.bindings.Store(math.MaxInt64)
	forward := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), ModifyResponse: p.record,
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(target); narrow(r.Out, selector); p.askForJSON(r.Out) },
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	p.server = httptest.NewUnstartedServer(p.gate(forward))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, forward.ErrorLog
	p.server.StartTLS()
	t.Cleanup(func() { p.Cut(); p.server.Close() })
	p.Kubeconfig = c.account(t, func(cluster *api.Cluster) {
		cluster.Server = p.server.URL
		cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	})
	return p
}

func (p *Proxy) gate(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) == "binding" && !dryRun(r) && p.bindings.Add(-1) < 0 {
			select {
			case <-p.released:
			case <-r.Context().Done():
			}
			panic(http.ErrAbortHandler)
		} else if p.cut.Load() {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	}
}

func dryRun(r *http.Request) bool { return r.URL.Query().Has("dryRun") }

func narrow(r *http.Request, selector string) {
	if resource := path.Base(r.URL.Path); selector != "" && r.Method == http.MethodGet && (resource == "nodes" || resource == "pods") {
		query := r.URL.Query()
		query.Set("labelSelector", strings.TrimPrefix(query.Get("labelSelector")+","+selector, ","))
		r.URL.RawQuery = query.Encode()
	}
}

func (p *Proxy) record(response *http.Response) error {
	p.restoreGroups(response)
	if r := response.Request; r.Method != http.MethodGet && !dryRun(r) && response.StatusCode < http.StatusMultipleChoices {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.writes = append(p.writes, r.Method+" "+r.URL.Path)
	}
	return nil
}

// Writes are the calls that changed something, in order, each as "METHOD PATH".
func (p *Proxy) Writes() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.writes)
}

// Bound names the Pods that were bound.
func (p *Proxy) Bound() (pods []string) {
	for _, write := range p.Writes() {
		if pod, ok := strings.CutSuffix(write, "/binding"); ok {
			pods = append(pods, path.Base(pod))
		}
	}
	return pods
}

// HoldBindings lets a number of Bindings through, and has the rest hang. It works once.
func (p *Proxy) HoldBindings(after int) { p.bindings.Store(int64(after)) }

// ReleaseBindings drops those that hang, and lets new ones through.
func (p *Proxy) ReleaseBindings() {
	p.bindings.Store(math.MaxInt64)
	close(p.released)
}

// Cut drops every connection, and every call until Mend.
func (p *Proxy) Cut() {
	p.cut.Store(true)
	p.server.CloseClientConnections()
}

// Mend ends a Cut.
func (p *Proxy) Mend() { p.cut.Store(false) }
