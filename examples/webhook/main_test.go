package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/input/config"
)

const (
	secret      = "s3cret"
	testTimeout = 30 * time.Second
)

func TestPostsFailuresOnly(t *testing.T) {
	f := newFixture(t)
	f.subscribe(f.receiver(f.accept))
	f.runGang("fine", 0)
	id := f.runGang("broken", 7)

	got := f.next()
	assert.Equal(t, id, got.Event.Subject)
	assert.Equal(t, events.Failed, got.Event.Kind)
	assert.Equal(t, new(7), got.Event.Gang.FirstFailure.ExitCode)
	assert.Equal(t, "Gang ml/broken failed: "+got.Event.Gang.Message, got.Text)
}

func TestOutlastsABrokenWebhook(t *testing.T) {
	f := newFixture(t)
	var tries atomic.Int32
	stop := f.subscribe(f.receiver(func(w http.ResponseWriter, r *http.Request) {
		switch tries.Add(1) {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			panic(http.ErrAbortHandler)
		case 3:
			http.Redirect(w, r, "/login", http.StatusFound)
		case 4:
			// The server notices that the client has gone only once the body is read.
			assert.NoError(t, json.NewDecoder(r.Body).Decode(new(notice)))
			<-r.Context().Done()
		default:
			f.accept(w, r)
		}
	}))
	first, second := f.runGang("first", 1), f.runGang("second", 1)

	assert.Equal(t, first, f.next().Event.Subject)
	assert.Equal(t, second, f.next().Event.Subject)
	log := stop()
	for _, fault := range []string{"answered 503", "EOF", "answered 302", "Timeout exceeded"} {
		assert.Contains(t, log, fault)
	}
	assert.NotContains(t, log, secret)
}

func TestResumesWhereItStopped(t *testing.T) {
	f := newFixture(t)
	var refused atomic.Bool
	stop := f.subscribe(f.receiver(func(w http.ResponseWriter, _ *http.Request) {
		refused.Store(true)
		w.WriteHeader(http.StatusBadGateway)
	}))
	undelivered := f.runGang("undelivered", 1)
	require.Eventually(t, refused.Load, testTimeout, 10*time.Millisecond)
	stop()
	missed := f.runGang("missed", 1)

	f.subscribe(f.receiver(f.accept))
	assert.Equal(t, undelivered, f.next().Event.Subject)
	assert.Equal(t, missed, f.next().Event.Subject)
}

func TestBadSettingsAreNotQuoted(t *testing.T) {
	f := newFixture(t)
	hook := f.receiver(f.accept)
	for name, c := range map[string]struct{ hook, server, want string }{
		"no webhook":  {"", f.server(secret), "set WEBHOOK_URL"},
		"bad webhook": {hook + "%", f.server(secret), "set WEBHOOK_URL"},
		"bad server":  {hook, f.server(secret + " "), "not valid"},
		"wrong token": {hook, f.server(secret + "2"), "Authorization Violation"},
	} {
		err := webhook{url: c.hook}.run(t.Context(), c.server)
		require.ErrorContains(t, err, c.want, name)
		assert.NotContains(t, err.Error(), secret, name)
	}
}

// fixture is a whole pipeline, on a simulated cluster.
type fixture struct {
	t       *testing.T
	muster  *app.Embedded
	notices chan notice
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	settings, err := config.Parse("", []byte(`clusters: [{name: sim, simulated: {nodes: [{name: node, resources: {cpu: "8"}}]}}]`))
	require.NoError(t, err)
	muster, err := app.Embed(t.Context(), app.Options{Config: settings, Data: t.TempDir(), Log: slog.New(slog.DiscardHandler)}, 0, secret)
	require.NoError(t, err)
	t.Cleanup(muster.Close)
	return &fixture{t: t, muster: muster, notices: make(chan notice, 16)}
}

func (f *fixture) server(token string) string {
	return "nats://" + token + "@" + f.muster.Server.Addr().String()
}

// receiver returns a URL with a secret everywhere that one can be.
func (f *fixture) receiver(handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	f.t.Cleanup(server.Close)
	return strings.Replace(server.URL, "//", "//"+secret+"@", 1) + "/" + secret
}

func (f *fixture) accept(_ http.ResponseWriter, r *http.Request) {
	var n notice
	assert.Equal(f.t, "application/json", r.Header.Get("Content-Type"))
	assert.NoError(f.t, json.NewDecoder(r.Body).Decode(&n))
	f.notices <- n
}

func (f *fixture) next() (n notice) {
	select {
	case n = <-f.notices:
	case <-time.After(testTimeout):
		require.FailNow(f.t, "nothing was posted")
	}
	return n
}

// subscribe returns once the example has a position in the stream. stop gives its log.
func (f *fixture) subscribe(url string) (stop func() string) {
	var log bytes.Buffer
	hook := webhook{url: url, timeout: 2 * time.Second, firstPause: 10 * time.Millisecond, log: slog.New(slog.NewTextHandler(&log, nil))}
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(f.t, hook.run(ctx, f.server(secret))) })
	f.t.Cleanup(running.Wait)

	js, err := jetstream.New(f.muster.Conn)
	require.NoError(f.t, err)
	require.Eventually(f.t, func() bool {
		_, err := js.Consumer(ctx, events.Stream, "watch-webhook")
		return err == nil
	}, testTimeout, 10*time.Millisecond)
	return func() string {
		cancel()
		running.Wait()
		return log.String()
	}
}

// runGang returns the gang's id once it has ended.
func (f *fixture) runGang(name string, exitCode int) string {
	ctx, cancel := context.WithTimeout(f.t.Context(), testTimeout)
	defer cancel()
	c, err := client.New(f.muster.Conn)
	require.NoError(f.t, err)
	verdict, err := c.Submit(ctx, "ml", events.Submission{File: fmt.Appendf(nil, `
name: %s
annotations: {muster.dev/simulated-exit-code: "%d"}
roles: [{name: worker, count: 2, command: [work], resources: {cpu: 1}}]`, name, exitCode)})
	require.NoError(f.t, err)
	require.Empty(f.t, verdict.Verdict.Errors)
	id := verdict.Verdict.Gangs[0].ID
	require.NoError(f.t, c.Watch(ctx, client.Filter{Gangs: []string{id}}, func(events.Event) error { return nil }))
	return id
}
