package web_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/services/gateway/web"
)

const (
	token, readToken = "full-secret", "read-secret"
	api              = "/api/v1"
	settings         = "storage: 1Gi\nclusters: [{name: sim, simulated: {nodes: [{name: a, count: 3, labels: {rack: a}, resources: {cpu: 4}}]}}]"
)

// site is a real NATS server, some services, and an HTTP server. Every reply that
// it gets from a route is held to the OpenAPI document.
type site struct {
	*testing.T
	nats *server.Server
	js   jetstream.JetStream
	app  *app.App
	url  string
	// stop returns once the HTTP server has.
	stop     func()
	document *openapi3.T
	router   routers.Router
	// called has the operations that have succeeded.
	called map[string]bool
}

func newSite(t *testing.T, services ...string) *site {
	t.Parallel()
	s := &site{T: t, nats: testkit.Server(t, t.TempDir(), -1), called: map[string]bool{}}
	parsed, err := config.Parse("config", []byte(settings))
	require.NoError(t, err)
	nc := testkit.Connect(t, s.nats.ClientURL())
	s.js, err = jetstream.New(nc)
	require.NoError(t, err)
	s.app, err = app.Open(t.Context(), nc, app.Options{Config: parsed, Data: t.TempDir(), Holder: ulid.Make().String(), Log: testkit.Log(t)})
	require.NoError(t, err)
	t.Cleanup(s.app.Close)
	s.start(services...)
	s.replica()

	s.document, err = openapi3.NewLoader().LoadFromData(s.get("/openapi.json").is(http.StatusOK).body)
	require.NoError(t, err)
	s.router, err = legacy.NewRouter(s.document)
	require.NoError(t, err)
	return s
}

func (s *site) start(services ...string) {
	if slices.Contains(services, "observe") {
		require.NoError(s, s.app.Start(s.Context(), "observe"))
		testkit.Until(s, "the nodes are known", func() bool {
			inventory, err := s.app.State().Nodes.Inventory(s.Context(), "sim")
			return err == nil && len(inventory.Nodes) > 0
		})
	}
	require.NoError(s, s.app.Start(s.Context(), slices.DeleteFunc(slices.Clone(services), func(name string) bool { return name == "observe" })...))
	if slices.Contains(services, "gateway") {
		_, err := query.Rules.Ask(s.Context(), s.js.Conn(), "", struct{}{}, testkit.Patience)
		require.NoError(s, err)
	}
}

// replica starts another HTTP server, to which requests then go.
func (s *site) replica(tune ...func(*web.Server)) {
	js, err := jetstream.New(testkit.Connect(s, s.nats.ClientURL()))
	require.NoError(s, err)
	replica, err := web.New(js, web.Access{Token: token, ReadToken: readToken, Hosts: []string{"muster.example"}}, testkit.Log(s))
	require.NoError(s, err)
	for _, f := range tune {
		f(replica)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s, err)
	ctx, cancel := context.WithCancel(s.Context())
	served := make(chan error, 1)
	go func() { served <- replica.Serve(ctx, listener) }()
	s.url, s.stop = "http://"+listener.Addr().String(), sync.OnceFunc(func() {
		cancel()
		assert.ErrorIs(s, testkit.Receive(s, served), http.ErrServerClosed)
	})
	s.Cleanup(s.stop)
}

// send has the full token, unless the header, which is names and values in turn, says otherwise.
func (s *site) send(method, path string, body io.Reader, header ...string) *http.Response {
	s.Helper()
	r, err := http.NewRequestWithContext(s.Context(), method, s.url+path, body)
	require.NoError(s, err)
	r.Close = true
	r.Header.Set("Authorization", "Bearer "+token)
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	response, err := (&http.Client{Timeout: testkit.Patience}).Do(r)
	require.NoError(s, err)
	s.Cleanup(func() { _ = response.Body.Close() })
	return response
}

type answer struct {
	*testing.T
	*http.Response
	body []byte
}

func (s *site) do(method, path string, body io.Reader, header ...string) answer {
	s.Helper()
	response := s.send(method, path, body, header...)
	read, err := io.ReadAll(response.Body)
	require.NoError(s, errors.Join(err, response.Body.Close()))
	assert.NotContains(s, string(read), "-secret")
	if s.router == nil {
		return answer{s.T, response, read}
	}
	relative := response.Request.Clone(s.Context())
	relative.URL.Scheme, relative.URL.Host = "", ""
	if route, _, err := s.router.FindRoute(relative); err == nil {
		require.NoError(s, openapi3filter.ValidateResponse(s.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: relative, Route: route},
			Status:                 response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(read)),
			Options: &openapi3filter.Options{IncludeResponseStatus: true, ExcludeResponseBody: response.Header.Get("Content-Type") == "text/event-stream"},
		}), "%s %s gave %d %s", method, path, response.StatusCode, read)
		if response.StatusCode < 300 {
			s.called[route.Operation.OperationID] = true
		}
	}
	return answer{s.T, response, read}
}

func (s *site) get(path string, header ...string) answer {
	s.Helper()
	return s.do(http.MethodGet, api+path, nil, header...)
}

func (s *site) post(path, body string, header ...string) answer {
	s.Helper()
	return s.do(http.MethodPost, api+path, strings.NewReader(body), header...)
}

func (a answer) is(status int) answer {
	a.Helper()
	require.Equal(a, status, a.StatusCode, "%.500s", a.body)
	return a
}

// refused checks for a problem whose detail has some text.
func (a answer) refused(status int, detail string) {
	a.Helper()
	problem := decode[struct {
		Status int
		Detail string
	}](a.is(status))
	assert.Equal(a, "application/problem+json", a.Header.Get("Content-Type"))
	assert.Equal(a, status, problem.Status)
	assert.Contains(a, problem.Detail, detail)
	assert.Equal(a, status == http.StatusServiceUnavailable, a.Header.Get("Retry-After") != "", "Retry-After")
}

func decode[T any](a answer) (v T) {
	a.Helper()
	require.NoError(a, json.Unmarshal(a.body, &v))
	return v
}

func read[T any](s *site, path string) T {
	s.Helper()
	return decode[T](s.get(path).is(http.StatusOK))
}

const submissions = "/queues/q/submissions"

// file is a gang whose members each take a whole node.
func file(name string, count int, duration string) string {
	return fmt.Sprintf("name: %s\nannotations: {muster.dev/simulated-duration: %s}\nroles: [{count: %d, resources: {cpu: 4}}]\n", name, duration, count)
}

// submit returns the id of the file's one gang.
func (s *site) submit(file string) string {
	s.Helper()
	return decode[web.Verdict](s.post(submissions, file).is(http.StatusOK)).Gangs[0].ID
}

func (s *site) await(id string, state events.State) {
	s.Helper()
	testkit.Until(s, "the gang is "+string(state), func() bool { return read[query.Gang](s, "/gangs/"+id).State == state })
}

func (s *site) stream(name string) jetstream.Stream {
	stream, err := s.js.Stream(s.Context(), name)
	require.NoError(s, err)
	return stream
}
