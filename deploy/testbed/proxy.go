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

var discardLog = log.New(io.Discard, "", 0)

// Proxy stands between Muster and the API server, so that a test can see Muster's calls and make them
// fail at a chosen moment. It adds no credential of its own.
type Proxy struct {
	// Kubeconfig is like [Cluster.MusterKubeconfig], and leads through the proxy.
	Kubeconfig string

	server   *httptest.Server
	upstream http.Handler
	// labelSelector applies to the lists of the selected resources.
	labelSelector string
	selected      []string
	disconnected  atomic.Bool
	// bindingsLeft is how many more Bindings may pass. Later Bindings hang until bindingsReleased is closed.
	bindingsLeft     atomic.Int64
	bindingsReleased chan struct{}

	mu     sync.Mutex
	writes []string
}

// Proxy starts a proxy that runs until the test ends. With a label selector, the proxy lists only the nodes
// and Pods that match, which makes a part of the cluster look like a cluster of its own.
func (c *Cluster) Proxy(t testing.TB, labelSelector string) *Proxy {
	t.Helper()
	return c.startProxy(t, labelSelector, "nodes", "pods")
}

// ProxyForNodes is like [Cluster.Proxy], but lists every Pod.
func (c *Cluster) ProxyForNodes(t testing.TB, labelSelector string) *Proxy {
	t.Helper()
	return c.startProxy(t, labelSelector, "nodes")
}

func (c *Cluster) startProxy(t testing.TB, labelSelector string, selected ...string) *Proxy {
	t.Helper()
	target, err := url.Parse(c.config.Host)
	require.NoError(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.config))
	require.NoError(t, err)

	proxy := &Proxy{labelSelector: labelSelector, selected: selected, bindingsReleased: make(chan struct{})}
	proxy.bindingsLeft.Store(math.MaxInt64)
	upstream := newReverseProxy(target, transport, proxy.editRequest, proxy.handleResponse)
	upstream.FlushInterval = -1 // Watches must not be buffered.
	proxy.upstream = upstream

	proxy.server = httptest.NewUnstartedServer(http.HandlerFunc(proxy.serve))
	proxy.server.EnableHTTP2 = true
	proxy.server.Config.ErrorLog = discardLog
	proxy.server.StartTLS()
	t.Cleanup(func() {
		proxy.Disconnect()
		proxy.server.Close()
	})
	proxy.Kubeconfig = c.writeMusterKubeconfig(t, func(cluster *api.Cluster) {
		cluster.Server = proxy.server.URL
		cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.server.Certificate().Raw})
	})
	return proxy
}

// newReverseProxy returns a proxy that answers any error, including one from handleResponse, by dropping the request.
func newReverseProxy(
	target *url.URL, transport http.RoundTripper, editRequest func(*http.Request), handleResponse func(*http.Response) error,
) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(target)
			editRequest(request.Out)
		},
		ModifyResponse: handleResponse,
		ErrorLog:       discardLog,
		ErrorHandler:   func(http.ResponseWriter, *http.Request, error) { dropRequest() },
	}
}

// dropRequest ends the running handler and sends no response, so the client sees a network error.
func dropRequest() { panic(http.ErrAbortHandler) }

func (p *Proxy) serve(w http.ResponseWriter, request *http.Request) {
	if path.Base(request.URL.Path) == "binding" && !isDryRun(request) {
		p.holdBindingIfOverLimit(request)
	}
	if p.disconnected.Load() {
		dropRequest()
	}
	p.upstream.ServeHTTP(w, request)
}

// holdBindingIfOverLimit returns only for a Binding that may pass. Any other hangs, and is then dropped.
func (p *Proxy) holdBindingIfOverLimit(request *http.Request) {
	left := p.bindingsLeft.Add(-1)
	if left >= 0 {
		return
	}
	select {
	case <-p.bindingsReleased:
	case <-request.Context().Done():
	}
	dropRequest()
}

func isDryRun(request *http.Request) bool { return request.URL.Query().Has("dryRun") }

func (p *Proxy) editRequest(request *http.Request) {
	resource := path.Base(request.URL.Path)
	listsSelected := request.Method == http.MethodGet && slices.Contains(p.selected, resource)
	if listsSelected && p.labelSelector != "" {
		addLabelSelector(request.URL, p.labelSelector)
	}
}

func addLabelSelector(address *url.URL, selector string) {
	query := address.Query()
	if existing := query.Get("labelSelector"); existing != "" {
		selector = existing + "," + selector
	}
	query.Set("labelSelector", selector)
	address.RawQuery = query.Encode()
}

func (p *Proxy) handleResponse(response *http.Response) error {
	request := response.Request
	isWrite := request.Method != http.MethodGet && !isDryRun(request)
	if isWrite && response.StatusCode < http.StatusMultipleChoices {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.writes = append(p.writes, request.Method+" "+request.URL.Path)
	}
	return nil
}

// Writes returns the calls that changed something, in order, each as "METHOD PATH".
func (p *Proxy) Writes() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.writes)
}

// BoundPods returns the names of the Pods that were bound through the proxy.
func (p *Proxy) BoundPods() []string {
	var names []string
	for _, write := range p.Writes() {
		if podPath, isBinding := strings.CutSuffix(write, "/binding"); isBinding {
			names = append(names, path.Base(podPath))
		}
	}
	return names
}

// HoldBindings lets the given number of Bindings pass, and makes the later ones hang. It can be used once for each proxy.
func (p *Proxy) HoldBindings(after int) { p.bindingsLeft.Store(int64(after)) }

// ReleaseBindings drops the Bindings that hang, and lets new ones pass.
func (p *Proxy) ReleaseBindings() {
	p.bindingsLeft.Store(math.MaxInt64)
	close(p.bindingsReleased)
}

// Disconnect closes every connection, and drops every call until [Proxy.Reconnect].
func (p *Proxy) Disconnect() {
	p.disconnected.Store(true)
	p.server.CloseClientConnections()
}

// Reconnect lets calls pass again.
func (p *Proxy) Reconnect() { p.disconnected.Store(false) }
