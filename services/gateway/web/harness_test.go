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
	token     = "full-secret"
	readToken = "read-secret"
	api       = "/api/v1"
	settings  = "storage: 1Gi\nclusters: [{name: sim, simulated: {nodes: [{name: a, count: 3, labels: {rack: a}, resources: {cpu: 4}}]}}]"
)

// fixture is a real NATS server, some services, and an HTTP server. Every reply
// from a route is checked against the OpenAPI document.
type fixture struct {
	*testing.T
	nats *server.Server
	js   jetstream.JetStream
	app  *app.App
	url  string
	// stopReplica stops the newest HTTP server, and waits for it.
	stopReplica func()
	document    *openapi3.T
	router      routers.Router
	// succeeded has the ids of the operations that have given a status below 300.
	succeeded map[string]bool
}

func newFixture(t *testing.T, services ...string) *fixture {
	t.Parallel()
	s := &fixture{T: t, nats: testkit.Server(t, t.TempDir(), -1), succeeded: map[string]bool{}}
	parsed, err := config.Parse("config", []byte(settings))
	require.NoError(t, err)
	nc := testkit.Connect(t, s.nats.ClientURL())
	s.js, err = jetstream.New(nc)
	require.NoError(t, err)
	s.app, err = app.Open(t.Context(), nc, app.Options{Config: parsed, Data: t.TempDir(), Holder: ulid.Make().String(), Log: testkit.Log(t)})
	require.NoError(t, err)
	t.Cleanup(s.app.Close)
	s.startServices(services...)
	s.startReplica()

	s.document, err = openapi3.NewLoader().LoadFromData(s.get("/openapi.json").hasStatus(http.StatusOK).body)
	require.NoError(t, err)
	s.router, err = legacy.NewRouter(s.document)
	require.NoError(t, err)
	return s
}

// startServices starts observe first, so that the other services find the nodes.
func (s *fixture) startServices(services ...string) {
	if slices.Contains(services, "observe") {
		require.NoError(s, s.app.Start(s.Context(), "observe"))
		testkit.Until(s, "the nodes are known", func() bool {
			inventory, err := s.app.State().Nodes.Inventory(s.Context(), "sim")
			return err == nil && len(inventory.Nodes) > 0
		})
	}
	others := slices.DeleteFunc(slices.Clone(services), func(name string) bool { return name == "observe" })
	require.NoError(s, s.app.Start(s.Context(), others...))
	if slices.Contains(services, "gateway") {
		_, err := query.Rules.Ask(s.Context(), s.js.Conn(), "", struct{}{}, testkit.Patience)
		require.NoError(s, err)
	}
}

// startReplica starts another HTTP server, to which all later requests go.
func (s *fixture) startReplica(options ...func(*web.Server)) {
	js, err := jetstream.New(testkit.Connect(s, s.nats.ClientURL()))
	require.NoError(s, err)
	replica, err := web.New(js, web.Access{Token: token, ReadToken: readToken, Hosts: []string{"muster.example"}}, testkit.Log(s))
	require.NoError(s, err)
	for _, apply := range options {
		apply(replica)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s, err)
	ctx, cancel := context.WithCancel(s.Context())
	served := make(chan error, 1)
	go func() { served <- replica.Serve(ctx, listener) }()
	s.url = "http://" + listener.Addr().String()
	s.stopReplica = sync.OnceFunc(func() {
		cancel()
		assert.ErrorIs(s, testkit.Receive(s, served), http.ErrServerClosed)
	})
	s.Cleanup(s.stopReplica)
}

// send makes a request with the full token. The header lists names and values in turn, and may replace the token.
// The caller must close the response's body.
func (s *fixture) send(method, path string, body io.Reader, header ...string) *http.Response {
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
	return response
}

type reply struct {
	*testing.T
	*http.Response
	body []byte
}

// do sends a request, reads the whole reply, and checks that the reply has no token and matches the OpenAPI document.
func (s *fixture) do(method, path string, body io.Reader, header ...string) reply {
	s.Helper()
	response := s.send(method, path, body, header...)
	replyBody, err := io.ReadAll(response.Body)
	require.NoError(s, errors.Join(err, response.Body.Close()))
	assert.NotContains(s, string(replyBody), "-secret")
	if s.router != nil { // the router is made from the first reply, which is the document
		s.checkAgainstDocument(response, replyBody)
	}
	return reply{T: s.T, Response: response, body: replyBody}
}

// checkAgainstDocument validates a reply, unless the request matches no route.
func (s *fixture) checkAgainstDocument(response *http.Response, body []byte) {
	s.Helper()
	request := response.Request.Clone(s.Context())
	request.URL.Scheme = ""
	request.URL.Host = ""
	route, _, err := s.router.FindRoute(request)
	if err != nil {
		return
	}
	err = openapi3filter.ValidateResponse(s.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: route},
		Status:                 response.StatusCode,
		Header:                 response.Header,
		Body:                   io.NopCloser(bytes.NewReader(body)),
		Options: &openapi3filter.Options{
			IncludeResponseStatus: true,
			ExcludeResponseBody:   response.Header.Get("Content-Type") == "text/event-stream",
		},
	})
	require.NoError(s, err, "%s %s gave %d %s", request.Method, request.URL, response.StatusCode, body)
	if response.StatusCode < 300 {
		s.succeeded[route.Operation.OperationID] = true
	}
}

func (s *fixture) get(path string, header ...string) reply {
	s.Helper()
	return s.do(http.MethodGet, api+path, nil, header...)
}

func (s *fixture) post(path, body string, header ...string) reply {
	s.Helper()
	return s.do(http.MethodPost, api+path, strings.NewReader(body), header...)
}

func (a reply) hasStatus(status int) reply {
	a.Helper()
	require.Equal(a, status, a.StatusCode, "%.500s", a.body)
	return a
}

// isProblem checks that the reply is a problem with the status, and that its detail contains the text.
func (a reply) isProblem(status int, detail string) {
	a.Helper()
	problem := decode[struct {
		Status int
		Detail string
	}](a.hasStatus(status))
	assert.Equal(a, "application/problem+json", a.Header.Get("Content-Type"))
	assert.Equal(a, status, problem.Status)
	assert.Contains(a, problem.Detail, detail)
	assert.Equal(a, status == http.StatusServiceUnavailable, a.Header.Get("Retry-After") != "", "Retry-After")
}

func decode[T any](a reply) (v T) {
	a.Helper()
	require.NoError(a, json.Unmarshal(a.body, &v))
	return v
}

func getJSON[T any](s *fixture, path string) T {
	s.Helper()
	return decode[T](s.get(path).hasStatus(http.StatusOK))
}

const submissions = "/queues/q/submissions"

// jobFile describes a gang whose members each take a whole node.
func jobFile(name string, count int, duration string) string {
	return fmt.Sprintf("name: %s\nannotations: {muster.dev/simulated-duration: %s}\nroles: [{count: %d, resources: {cpu: 4}}]\n", name, duration, count)
}

// submit returns the id of the file's one gang.
func (s *fixture) submit(file string) string {
	s.Helper()
	return decode[web.Verdict](s.post(submissions, file).hasStatus(http.StatusOK)).Gangs[0].ID
}

func (s *fixture) awaitState(id string, state events.State) {
	s.Helper()
	testkit.Until(s, "the gang is "+string(state), func() bool { return getJSON[query.Gang](s, "/gangs/"+id).State == state })
}

func (s *fixture) stream(name string) jetstream.Stream {
	stream, err := s.js.Stream(s.Context(), name)
	require.NoError(s, err)
	return stream
}
